/* The exported 4-16-2 controller balances the pole, with no Python.
   Reads starts (x, v, angle, spin) from standard input, and prints for each how many of 3,000 steps it lasted,
   and its last state. The plant is that of plant.py. */
#include <math.h>
#include <stdio.h>

#include "pendulum.h"

static const double MASS = 1.1, POLE_MASS = 0.1, HALF_LENGTH = 0.5, GRAVITY = 9.8, TICK = 0.02;
static const double TRACK = 2.4, TILT = 0.20943951023931956, RANGES[4] = {2.4, 2, 0.21, 2};
enum { X, V, ANGLE, SPIN, STEPS = 3000 };

static double control(pendulum_state *network, const double state[4])
{
    float in[pendulum_INPUTS], out[pendulum_OUTPUTS];
    for (int i = 0; i < 4; i++)
        in[i] = (float)(state[i] / (2 * RANGES[i]) + 0.5);
    if (pendulum_step(network, in, out) != pendulum_OK)
        return 0;
    return fmin(fmax((out[0] - 0.1) / 0.08, 0), 10) * (out[1] > 0.5 ? 1 : -1);
}

static void step(double state[4], double force)
{
    double s = sin(state[ANGLE]), c = cos(state[ANGLE]);
    double thrust = force + POLE_MASS * HALF_LENGTH * state[SPIN] * state[SPIN] * s;
    double turning = (MASS * GRAVITY * s - c * thrust) / (HALF_LENGTH * (4.0 / 3 * MASS - POLE_MASS * c * c));
    state[X] += TICK * state[V];
    state[V] += TICK * (thrust - POLE_MASS * HALF_LENGTH * turning * c) / MASS;
    state[ANGLE] += TICK * state[SPIN];
    state[SPIN] += TICK * turning;
}

int main(void)
{
    static pendulum_state network;
    double state[4];
    while (scanf("%lf %lf %lf %lf", &state[X], &state[V], &state[ANGLE], &state[SPIN]) == 4) {
        int lasted;
        pendulum_reset(&network);
        for (lasted = 0; lasted < STEPS; lasted++) {
            step(state, control(&network, state));
            if (fabs(state[X]) > TRACK || fabs(state[ANGLE]) > TILT)
                break;
        }
        printf("%d %.9g %.9g %.9g %.9g\n", lasted, state[X], state[V], state[ANGLE], state[SPIN]);
    }
    return 0;
}
