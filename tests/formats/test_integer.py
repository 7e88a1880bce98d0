"""Integer models: their accuracy, their interface, and their C on this machine."""

import subprocess
from textwrap import dedent

import numpy as np
import pytest
from exports import case, compiled, compiler, model_of, sequences, table_model, untrained

import netdsl

EXTREMES = [-32768, -32767, 32767, 0, 1]
# Between them: skips, windows, pools, delays, gates, sparse and tied links, competition, settling, noise and forecasts.
NETWORKS = [f"random_{seed}" for seed in range(2, 24, 3)] + [
    *("gallery_gru", "gallery_bam", "gallery_sunspots", "gallery_penguin_map", "gallery_characters", "links_11"),
    *("competing", "thresholds", "broadcasting", "fields", "unit_by_unit", "noise", "narrow_and_sparse", "axes"),
]
OWN = {
    "own_activations": """
        activation swish(x, gain=1.5) = x * sigmoid(gain * x)
        activation elu(x) = where(x > 0, x, exp(x) - 1)
        network n {
          input x[4]
          hidden a[6]: swish
          hidden b[6]: elu
          hidden c[6]: softsign
          output y[6] = a / (2 + b * b) + mod(c, 0.25) + (1.5 + c) ^ tanh(a) + max(log(x[0]), -2)
          x -> {a, b, c}
        }""",
    "attention": """
        network n {
          input word[5]
          hidden embedded[_, 4]: linear
          hidden mixed = transformer(embedded, 2, 6, causal=true)
          output y[3]: softmax
          word -> embedded: lookup(900)
          mixed -> y
        }""",
    "dynamics": """
        network n {
          input x[2]
          hidden v[3]: derivative=tanh(net) - v
          output y[2]: linear
          x -> v -> y
          v -> v
          integrate v: dt=0.2, steps=2, by=rk4
        }""",
}
MAIN = """
#include <stdio.h>
#include "{name}.c"

static void run_{name}(int rows, int steps)
{{
    static {name}_state state;
    {name}_value in[{name}_INPUTS], out[{name}_OUTPUTS];
    for (int row = 0; row < rows && fread(in, sizeof in, 1, stdin); row++) {{
        if (row % steps == 0)
            {name}_reset(&state);
        {name}_step_integer(&state, in, out);
        fwrite(out, sizeof out, 1, stdout);
    }}
}}

int main(void) {{ run_{name}({rows}, {steps}); }}
"""


def rows_for(model, count=4, steps=6):
    inputs, wiring = sequences(model, count, steps).astype(float), model.state.machine.wiring
    for indices in wiring.index_inputs:
        shape = inputs[..., indices.places].shape
        inputs[..., indices.places] = np.random.default_rng(0).integers(indices.lowest, indices.highest + 1, shape)
    return inputs if wiring.memory else inputs.reshape(count * steps, -1)


def written(lines, engine="numpy"):
    return netdsl.Model(netdsl.parse(lines.replace("; ", "\n")), engine=engine)


def spread_error(found, wanted):
    wanted = wanted.reshape(-1, wanted.shape[-1])
    return abs(found.reshape(wanted.shape) - wanted).mean() / abs(wanted - wanted.mean(axis=0)).mean()


@pytest.mark.parametrize("name", [*NETWORKS, *OWN])
def test_the_c_matches_the_reference_on_extreme_inputs_with_no_undefined_behaviour(name, tmp_path):
    model = model_of(OWN[name]) if name in OWN else untrained(case(name))
    rows = rows_for(model)
    integer = model.quantise(rows)
    if name != "noise":
        assert spread_error(integer.predict(rows), model.predict(rows)) < 0.011
    values = integer.encode(rows)
    flat = values.reshape(24, -1)
    flat[6:16], flat[16:19], flat[19:22] = np.random.default_rng(0).choice(EXTREMES, flat[6:16].shape), 32767, -32768
    integer.export(tmp_path / f"{model.network.name}.c")
    steps = 6 if values.ndim == 3 else 24
    (tmp_path / "main.c").write_text(MAIN.format(name=model.network.name, rows=24, steps=steps))
    compiler("gcc", tmp_path, "-std=c99", "-fsanitize=undefined", "-fno-sanitize-recover=all", "main.c", "-lm")
    subprocess.run(tmp_path / "a.out", input=values.tobytes(), capture_output=True, check=True)
    for indices in model.state.machine.wiring.index_inputs:  # Python refuses an index that is out of range
        flat[:, indices.places] = flat[:, indices.places].clip(indices.lowest, indices.highest)
    done = subprocess.run(tmp_path / "a.out", input=values.tobytes(), capture_output=True, check=True)
    assert np.array_equal(np.frombuffer(done.stdout, np.int16), integer.run(values).ravel())


@pytest.mark.parametrize("name", ["gallery_gru", "gallery_rbf"])
def test_both_engines_give_the_same_bits(name):
    model = untrained(case(name))
    rows = rows_for(model)
    reference, native = model.quantise(rows), netdsl.Model(model.network, engine="native").quantise(rows)
    values = np.random.default_rng(0).integers(-32768, 32768, rows.shape)
    assert np.array_equal(reference.run(values), native.run(values))


@pytest.mark.parametrize("link", ["full", f"pairs({list(range(200))}, {[k % 3 // 2 for k in range(200)]})"])
def test_sums_saturate(link):
    model = written(f"input x[200]; output y[2]: linear; x -> y: {link}")
    model.parameters = 1
    integer = model.quantise(np.random.default_rng(0).normal(size=(20, 200)))
    levels = np.arange(-32768, 32768, 257)
    outputs = integer.run(np.repeat(levels[:, None], 200, axis=1)).astype(int)
    assert (np.diff(outputs, axis=0) >= 0).all()
    assert outputs[[0, -1]].tolist() == [[-32768] * 2, [32767] * 2]


def test_a_slow_state_does_not_drift():
    model = written("input x; output y = y@1 + 0.00002 * (x - y@1)", "native")
    rows = np.ones((100_000, 1))
    assert model.quantise(rows).predict(rows)[-1, 0] == pytest.approx(1 - (1 - 0.00002) ** 100_000, abs=1e-3)


def test_inputs_and_channels_of_very_different_sizes_keep_eight_bits():
    random, sizes = np.random.default_rng(0), np.array([1e4, 1, 1e-4, 30])
    weights = random.uniform(0.5, 1, (3, 4)) / sizes * [[1], [0.01], [0.1]]
    model = written(f"input x[4]; output y[3]: linear, bias=none; x -> y: weights={weights.tolist()}")
    rows = random.normal(size=(50, 4)) * sizes
    integer, wanted = model.quantise(rows), model.predict(rows)
    assert integer.wide["weights"] == []
    assert (abs(integer.predict(rows) - wanted).mean(axis=0) < 0.01 * wanted.std(axis=0)).all()


@pytest.mark.parametrize("formula", ["x / sqrt(mean(x^2))", "log(abs(x))", "x / sum(abs(x))"])
def test_roots_logarithms_and_quotients_serve_small_and_large_rows(formula):
    model, random = written(f"input x[6]; output y[6] = {formula}"), np.random.default_rng(0)
    rows = random.choice([-3, -2, -1, 1, 2, 3], (200, 6)) * np.geomspace(0.01, 1, 200)[:, None]
    assert spread_error(model.quantise(rows).predict(rows[:20]), model.predict(rows[:20])) < 0.05


def test_only_the_layer_that_needs_it_is_widened():
    """`fine` takes the difference of two equal inputs, with weights that 8 bits cannot tell apart."""
    spec = """
        network n {
          input x[3]
          hidden fine[2]: linear, bias=none
          hidden plain[2]: tanh
          output y[2] = 100 * fine + plain
          x -> fine: weights=[[1, -0.997, 0], [-0.995, 1, 0]]
          x -> plain
        }"""
    model, random = netdsl.Model(netdsl.parse(dedent(spec)), engine="numpy"), np.random.default_rng(0)
    rows = random.normal(size=(100, 2))[:, [0, 0, 1]]
    integer = model.quantise(rows)
    assert integer.wide["weights"] == ["fine"] and "plain" not in integer.wide["values"]
    assert spread_error(integer.predict(rows), model.predict(rows)) < 0.01


def test_a_layer_that_integers_cannot_follow_is_refused_by_name(tmp_path):
    model = written("input x[2]; hidden h[3]: tanh; hidden wild = sin(1e6 * h); output y; x -> h; wild -> y")
    with pytest.raises(netdsl.Error, match="`wild` cannot be computed closely enough in integers"):
        model.export(tmp_path / "n.c", integer=rows_for(model))
    assert not list(tmp_path.iterdir())


class Integer:
    """A model's integer form, for `compiled`."""

    def __init__(self, model, rows):
        self.model, self.rows, self.state = model, rows, model.state

    def export(self, path):
        self.integer = self.model.quantise(self.rows)
        self.integer.export(path)


def test_the_wrapper_takes_the_datas_own_units_and_missing_cells(tmp_path):
    shop, table, _ = table_model(tmp_path)
    sunspots, words = untrained(case("gallery_sunspots")), model_of(OWN["attention"])
    series = rows_for(sunspots)
    models = {
        "shop": Integer(shop, table),
        "forecaster": Integer(sunspots, series),
        "n": Integer(words, rows_for(words)),
    }
    programs = compiled(tmp_path, models)
    (folder := tmp_path / "floats").mkdir()
    floats = compiled(folder, {"shop": shop, "forecaster": sunspots})
    rows = shop.state.encoding.scaling("input")[0] + np.eye(shop.state.encoding.input_units.size)
    rows[0, 0] = series[0, 3:] = np.nan
    for name, inputs in ("shop", rows), ("forecaster", series[0]):
        scales = models[name].state.encoding.scaling("target")[1]
        assert abs((programs[name].run(inputs) - floats[name].run(inputs)) / scales).max() < 0.02
    for name, row in ("shop", np.full(len(rows), np.inf)), ("n", [1, 2, 3.5, 4, 5]), ("n", [1, 2, 900, 4, 5]):
        assert np.isnan(programs[name].step(row)).all() and programs[name].status == 1


def test_a_dates_trend_is_followed_as_far_as_the_header_says_and_then_refused(tmp_path):
    def days(name, *offsets):
        dates = np.datetime64("2021-01-01") + np.array(offsets)
        (tmp_path / name).write_text("when\n" + "".join(f"{date}\n" for date in dates))
        return tmp_path / name

    start, day = 1609459200, 86400
    model = model_of(f"""network n {{ input x\n output y: linear, bias=0\n x -> y: weights=10 }}
        column when: role=input, layer=x, coding=date, calendar=[trend], centre={start}, scale={10 * day}""")
    wrapped = Integer(model, days("past.csv", *range(101)))
    program = compiled(tmp_path, {"n": wrapped})["n"]
    assert '"when" must be from 2020-08-03 23:59 to 2021-09-08 00:00 UTC' in (tmp_path / "n.h").read_text()
    for offset in -150, 0, 250:  # the output is the number of days
        assert program.step([start + offset * day])[0] == pytest.approx(offset, abs=1)
        assert wrapped.integer.predict(days("new.csv", offset))[0] == pytest.approx(offset, abs=1)
    for offset in -151, 251, 3000:
        assert np.isnan(program.step([start + offset * day])).all() and program.status == 1
        with pytest.raises(netdsl.DataError, match="`when` must be from 2020-08-03"):
            wrapped.integer.predict(days("new.csv", offset))
    further = model.quantise(days("all.csv", *range(101), 3000))
    assert further.predict(days("new.csv", 3000))[0] == pytest.approx(3000, rel=0.01)


def test_the_scales_in_the_header_convert_values_in_c_and_cpp(tmp_path):
    model = netdsl.load("specs/penguins.net")
    model.fit()
    model.export(tmp_path / "penguins.c", integer=True)
    row = [1, 0, 0, 47.5, 15, 218, 5000, 1, 0, 0]
    (tmp_path / "main.c").write_text(f"""
        #include <math.h>
        #include <stdio.h>
        #include "penguins.h"
        int main(void) {{
            static penguins_state state;
            const float row[] = {{{str(row)[1:-1]}}};
            penguins_value in[penguins_INPUTS], out[penguins_OUTPUTS];
            for (int i = 0; i < penguins_INPUTS; i++)
                in[i] = (penguins_value)lroundf((row[i] - penguins_INPUT_OFFSETS[i]) / penguins_INPUT_SCALES[i]);
            penguins_reset(&state);
            penguins_step_integer(&state, in, out);
            for (int i = 0; i < penguins_OUTPUTS; i++)
                printf("%g ", (double)(out[i] * penguins_OUTPUT_SCALES[i] + penguins_OUTPUT_OFFSETS[i]));
        }}""")
    compiler("g++", tmp_path, "-O2", "-x", "c++", "main.c", "penguins.c")
    printed = subprocess.run(tmp_path / "a.out", capture_output=True, text=True).stdout
    np.testing.assert_allclose(np.array(printed.split(), float), model.predict(row), atol=0.005)


def test_it_is_scored_on_tables_and_outlives_further_training():
    model = netdsl.load("specs/penguins.net")
    model.fit()
    integer, table = model.quantise(), "specs/penguins.csv"
    labels, accuracy = model.predict(table), model.evaluate(table)["accuracy"]
    model.parameters = 0
    assert (integer.predict(table) == labels).mean() > 0.99
    assert integer.evaluate(table)["accuracy"] == pytest.approx(accuracy, abs=0.01)
    assert integer.scores["test"]["float"]["examples"] == model.scores["test"]["examples"]


@pytest.mark.filterwarnings("ignore:an output is not finite")
def test_mistakes_are_explained(tmp_path):
    model = model_of("network n = 2-3-1")
    rows = rows_for(model)
    for attempt, message in [
        (lambda: model.quantise(), "has none of its own"),
        (lambda: model.quantise(np.empty((0, 2))), "no rows to calibrate on"),
        (lambda: model.export(tmp_path / "n.onnx", integer=rows), "cannot hold an integer model"),
        (lambda: model.quantise(rows).run(rows), "must be whole numbers"),
        (lambda: written("input x[2]; output y = log(x)").quantise(rows), "not finite"),
    ]:
        with pytest.raises(netdsl.Error, match=message):
            attempt()


def as_written(spec):
    return netdsl.Model(netdsl.parse(spec))


def raw_sensors():
    """Pascals, degrees and amperes, with the means and deviations that standardise them."""
    means, deviations = np.array([101325, 22, 0.0025]), np.array([300, 8, 0.0008])
    return np.random.default_rng(0).normal(means, deviations, (200, 3)), means, deviations


@pytest.mark.parametrize("is_folded", [False, True])
def test_each_output_keeps_its_precision_on_raw_sensor_units(is_folded):
    X, means, deviations = raw_sensors()
    weights, bias = np.array([[30, -20, 10], [0.001, 0.002, -0.003]]), np.array([500, 0.04])
    wanted = (X - means) / deviations @ weights.T + bias
    formula = f"(x - {means.tolist()}) / {deviations.tolist()}"
    if is_folded:
        weights, bias = weights / deviations, bias - weights @ (means / deviations)
    model = as_written(f"""network n {{
        input x[3]
        {"" if is_folded else f"hidden scaled = {formula}"}
        output y[2]: linear, bias={bias.tolist()}
        {"x" if is_folded else "scaled"} -> y: weights={weights.tolist()}
    }}""")
    errors = np.abs(model.quantise(X).predict(X) - wanted).mean(axis=0)
    assert (errors < 0.01 * wanted.std(axis=0)).all()


def test_the_headers_scales_and_offsets_agree_with_encode(tmp_path):
    X = raw_sensors()[0]
    integer = as_written("network n { input x[3]\n output y[3] = x * [0.01, 1, 2] }").quantise(X)
    integer.export(tmp_path / "n.c")
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "n.h"
        int main(void) {
            static n_state state;
            float in[] = {101000, 20, 0.002f}, out[3];
            n_value values[3];
            n_reset(&state); n_encode(in, values); n_step(&state, in, out);
            for (int i = 0; i < 3; i++)
                printf("%d %g %g ", values[i], (double)(values[i] * n_INPUT_SCALES[i] + n_INPUT_OFFSETS[i]),
                       (double)out[i]);
        }\n""")
    compiler("gcc", tmp_path, "-std=c99", "main.c", "n.c", "-lm", "-o", "main")
    counts, inputs, outputs = np.array(subprocess.check_output(tmp_path / "main").split(), float).reshape(3, 3).T
    assert counts.tolist() == integer.encode([101000, 20, 0.002]).tolist()
    np.testing.assert_allclose([inputs, outputs], [[101000, 20, 0.002], [1010, 20, 0.004]], rtol=1e-3)


def test_a_model_with_no_columns_is_scored_on_the_targets_of_its_calibration_table(tmp_path):
    X = np.random.default_rng(0).normal(size=(30, 2))
    np.savetxt(tmp_path / "rows.csv", np.c_[X, X.sum(axis=1)], delimiter=",")
    model = as_written("network n { input x[2]\n output y[1]: linear, bias=0\n x -> y: weights=[[1, 1]] }")
    assert model.quantise(tmp_path / "rows.csv").scores["rows"]["integer"]["r2"] > 0.999
