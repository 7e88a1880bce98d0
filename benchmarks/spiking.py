"""A random spiking network of the whole fly brain's size and activity: `python -m benchmarks.spiking`.

It has the sizes and times of Shiu and others (2024), but random edges. Thirty units are driven at 150 Hz, and about 400
ever fire. Every side gets the same edges and input, runs in a process of its own, and counts the spikes of each step.
Brian2 needs an older NumPy, so `--brian PYTHON` names an interpreter that has it. It also needs a C++ compiler.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np

from benchmarks.timing import heading, row, seconds

UNITS, EDGES, DRIVEN = 127_400, 14_700_000, 30
DT, TAU, TAU_SYNAPSE, REFRACTORY, DELAY = 0.1, 20, 5, 2.2, 1.8  # in milliseconds
STEPS, KICK = 10_000, 30.0  # one second; and an input spike's weight, in thresholds
KEPT, KEPT_SYNAPSE, LAG, REST = np.exp(-DT / TAU), np.exp(-DT / TAU_SYNAPSE), round(DELAY / DT), round(REFRACTORY / DT)


def problem():
    """The weights as a sparse array [to, from], and the input spikes."""
    from scipy.sparse import csr_array

    random = np.random.default_rng(0)
    ends = random.integers(UNITS, size=(2, EDGES), dtype=np.int32)
    weights = 0.43 * random.standard_normal(EDGES, np.float32)
    spikes = (random.random((STEPS, DRIVEN)) < 150 * DT / 1000).astype(np.float32)
    return csr_array((weights, tuple(ends)), shape=(UNITS, UNITS)), spikes


def with_netdsl(weights, spikes):
    import netdsl

    driven = list(range(DRIVEN))
    network = netdsl.parse(f"""
        input  x[{DRIVEN}]
        hidden brain = lif(x, {UNITS}, tau={TAU}, tau_synapse={TAU_SYNAPSE}, refractory={REFRACTORY}, dt={DT},
            pattern=pairs({driven}, {driven}))
        output count = sum(brain)
        set brain.into: weights={KICK}
    """)
    model = netdsl.Model(network.link("brain", "brain.drive", weights=weights, delay=LAG))
    model.predict(spikes[:2])
    return lambda: model.predict(spikes).sum()


def with_scipy(weights, spikes):
    by_source = weights.tocsc()

    def run():
        current, v = np.zeros((2, UNITS), np.float32)
        fired = [np.zeros(0, int)] * max(LAG, REST)
        for given in spikes:
            current *= np.float32(KEPT_SYNAPSE)
            current[:DRIVEN] += KICK * given
            for unit in fired[-LAG]:
                edges = slice(*by_source.indptr[unit : unit + 2])
                current[by_source.indices[edges]] += by_source.data[edges]
            v *= np.float32(KEPT)
            v += np.float32(1 - KEPT) * current
            v[np.concatenate(fired[-REST:])] = 0
            fired.append(np.flatnonzero(v > 1))
        run.ever = len(np.unique(np.concatenate(fired)))
        return sum(map(len, fired))

    return run


def with_brian(weights, spikes, folder):
    """Its standalone C++, at its default flags (-O3, native, fast math) but in float32, with netdsl's own update."""
    import brian2 as b

    b.BrianLogger.log_level_error()
    b.set_device("cpp_standalone", directory=folder, build_on_run=False)
    b.prefs.core.default_float_dtype, b.defaultclock.dt = np.float32, DT * b.ms
    constants = {"kept": KEPT, "fade": KEPT_SYNAPSE, "kick": KICK}
    equations = """dv/dt = (1 - kept) * (g - v) / dt : 1 (unless refractory)
                   dg/dt = (fade - 1) * g / dt : 1"""
    brain = b.NeuronGroup(
        UNITS, equations, method="euler", threshold="v > 1", reset="v = 0", refractory=(REST + 1) * DT * b.ms
    )
    steps, units = spikes.nonzero()
    given = b.SpikeGeneratorGroup(DRIVEN, units, steps * DT * b.ms)
    into, edges = b.Synapses(given, brain, on_pre="g += kick"), weights.tocsc().tocoo()
    into.connect(j="i")
    within = b.Synapses(brain, brain, "w : 1", on_pre="g += w", delay=(LAG - 1) * DT * b.ms)
    within.connect(i=edges.col, j=edges.row)
    within.w = edges.data
    monitor = b.SpikeMonitor(brain, record=False)
    b.Network(brain, given, into, within, monitor).run(STEPS * DT * b.ms, namespace=constants)
    b.device.build(directory=folder, run=False)

    def run():
        b.device.run(directory=folder, with_output=False)
        run.times.append(b.device._last_run_time)  # its own processor time, which leaves out loading the edges
        return monitor.count[:].sum()

    run.times = []
    return run


def measured(side):
    inputs = problem()
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        run = with_brian(*inputs, folder) if side == "brian" else globals()[f"with_{side}"](*inputs)
        building, counts, started = time.perf_counter() - started, [], time.process_time()
        wall = seconds(lambda: counts.append(int(run())), repeats=2)
        processor = (time.process_time() - started) / 2
    if side == "brian":
        wall = processor = min(run.times)
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    peak /= 2**30 if sys.platform == "darwin" else 2**20
    return building, peak, wall, processor, f"{counts[0]:,}" + (f", of {run.ever} units" if side == "scipy" else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--brian", metavar="PYTHON", help="an interpreter that has Brian2 and SciPy")
    parser.add_argument("--side", choices=["netdsl", "scipy", "brian"], help="print one side's figures, as JSON")
    args = parser.parse_args()
    if args.side:
        print(json.dumps(measured(args.side)))
        return
    sides = [("netdsl", "netdsl", sys.executable), ("event-driven SciPy loop", "scipy", sys.executable)]
    sides += [("Brian2, C++", "brian", args.brian)] * bool(args.brian)
    heading("simulator", "building", "peak memory", "a simulated second", "processor time", "against netdsl", "spikes")
    ours = None
    for title, side, python in sides:
        output = subprocess.check_output([python, "-m", "benchmarks.spiking", "--side", side], text=True)
        building, peak, wall, processor, spikes = json.loads(output.splitlines()[-1])
        ours = ours or wall
        times = (f"{each:.2f} s" for each in (wall, processor))
        row(title, f"{building:.1f} s", f"{peak:.2f} GB", *times, f"{wall / ours:.1f}×", spikes)


if __name__ == "__main__":
    main()
