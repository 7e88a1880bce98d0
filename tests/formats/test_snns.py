import math
import re

import numpy as np
import pytest

import netdsl
from netdsl import data

RULE = "----|----"


def network_text(units, links, order="Topological_Order", sites=(), more=""):
    """`units` are (status, activation, bias, output function, act); `links` are (target, site, {source: weight})."""
    rows = []
    for number, unit in enumerate(units, 1):
        status, activation, bias, output, act = (*unit, *("", "", 0, "", 0)[len(unit) :])
        rows.append(f"{number} | | | {act} | {bias} | {status} | {number},1,0 | {activation} | {output} |")
    pairs = [
        f"{target} | {site} | " + ",\n     ".join(f"{source}:{weight}" for source, weight in weights.items())
        for target, site, weights in links
    ]

    def section(title, lines):
        return f"{title} section :\n\nheading | heading\n{RULE}\n" + "".join(f"{it}\n" for it in lines) + f"{RULE}\n\n"

    return (
        "SNNS network definition file V1.4-3D\ngenerated at Mon Jan  4 10:00:00 1999\n\nnetwork name : made\n"
        f"no. of units : {len(units)}\nno. of connections : {sum(len(link[2]) for link in links)}\n"
        f"update function   : {order}\n\n"
        + section("site definition", [f"{name} | Site_{name}" for name in sites])
        + section("unit default", ["0 | 0 | h | 0 | 1 | Act_Logistic | Out_Identity"])
        + section("unit definition", rows)
        + section("connection definition", pairs)
        + (section("time delay", more) if more else "")
    )


@pytest.fixture
def load(tmp_path):
    """Through the spec as well, since an imported network must survive being written out."""

    def opened(text, encoding="utf-8"):
        (tmp_path / "made.net").write_bytes(text.encode(encoding))
        spec = netdsl.load(tmp_path / "made.net").network.to_spec()
        return netdsl.Model(netdsl.parse(spec), precision="float64", engine="numpy")

    return opened


def logistic(x):
    return 1 / (1 + math.exp(-x))


SUMS = {
    "Logistic": lambda s, b: logistic(s + b),
    "LogisticTbl": lambda s, b: logistic(s + b),
    "LogSym": lambda s, b: logistic(s + b) - 0.5,
    "TanH": lambda s, b: math.tanh(s + b),
    "TanH_Xdiv2": lambda s, b: math.tanh(min(max(s + b, -9), 9) / 2),
    "Elliott": lambda s, b: (s + b) / (1 + abs(s + b)),
    "Sinus": lambda s, b: math.sin(0.1 * (s + b)),
    "Exponential": lambda s, b: math.exp(-((s + b) ** 2) / 2),
    "Identity": lambda s, b: s,
    "IdentityPlusBias": lambda s, b: s + b,
    "Perceptron": lambda s, b: s >= b,
    "CC_Thresh": lambda s, b: s + b >= 0,
    "StepFunc": lambda s, b: s > 0,
    "Signum": lambda s, b: 1 if s > 0 else -1,
    "Signum0": lambda s, b: np.sign(s),
    "BSB": lambda s, b: s * b,
    "at_least_1": lambda s, b: s >= 1,
    "at_least_2": lambda s, b: s >= 2,
    "at_most_0": lambda s, b: s <= 0,
    "less_than_0": lambda s, b: s < 0,
    "exactly_1": lambda s, b: 0.8 < s < 1.2,
}
RADII = {
    "Euclid": lambda r, b: r,
    "RBF_Gaussian": lambda r, b: math.exp(-b * r * r),
    "RBF_MultiQuadratic": lambda r, b: math.sqrt(r * r + b),
    "RBF_ThinPlateSpline": lambda r, b: (b * r) ** 2 * math.log(b * r) if r else 0,
}


def test_every_activation(load):
    cases = [(name, bias) for name in SUMS | RADII for bias in (0.5, 1.5)]
    units = [("i",), *(("o", f"Act_{name}", bias) for name, bias in cases)]
    model = load(network_text(units, [(number + 2, "", {1: 2.0}) for number in range(len(cases))]))
    xs = [-7, -0.25, 0, 0.25, 0.5, 1, 2, 7]
    expected = [[SUMS[n](2 * x, b) if n in SUMS else RADII[n](abs(x - 2), b) for n, b in cases] for x in xs]
    np.testing.assert_allclose(model.predict(np.c_[xs]), np.array(expected, float), atol=1e-12)


def test_output_functions(load):
    units = [("i",), ("o", "Act_Identity", 0, "Out_Clip_01"), ("o", "Act_BSB", 2, "Out_Clip_11")]
    units.append(("o", "", 0, "Out_Threshold05"))
    model = load(network_text(units, [(number, "", {1: 1}) for number in (2, 3, 4)]))
    assert model.predict([[-3], [0], [0.25], [3]]).tolist() == [[0, -1, 0], [0, 0, 1], [0.25, 0.5, 1], [1, 1, 1]]


def test_sites_and_products(load):
    sites = ["Pi", "Produkt", "Max", "Min", "Reciprocal", "at_least_1", "at_least_2", "at_most_0", "WeightedSum"]
    weights = {1: 2, 2: -1, 3: 0.5}
    units = [("i",)] * 3 + [("o", "Act_Identity")] * 10 + [("o", "Act_Product")] * 2
    links = [(number, site, weights) for number, site in enumerate(sites, 4)]
    links += [(13, "Max", weights), ("", "WeightedSum", {1: 10}), (14, "", weights)]
    links += [(15, "Min", weights), ("", "WeightedSum", weights)]
    model = load(network_text(units, links, sites=sites))
    assert model.predict([3, 4, -1]).tolist() == [-12, 12, 6, -4, 1 / 1.5, 1, 0, 0, 1.5, 36, 12, -6]
    assert model.predict([1, 2, 0])[4] == 0


LOOP = [("i",), ("h", "Act_Identity", 0, "", 4), ("o", "Act_Identity")], [(2, "", {1: 1, 2: 0.5}), (3, "", {2: 1})]


@pytest.mark.parametrize(
    "order, outputs",
    [("Serial_Order", [3, 2.5, 1.25, 1.625]), ("Synchronous_Order", [4, 3, 2.5, 1.25]), ("BPTT_Order", [4, 3, 0, 0])],
)
def test_recurrent_orders(load, order, outputs):
    assert load(network_text(*LOOP, order)).predict([[1], [1], [0], [1]]).ravel().tolist() == outputs


def test_bptt_resets_when_every_input_is_within_a_ten_thousandth_of_zero(load):
    model = load(network_text([*LOOP[0], ("i",)], LOOP[1], "BPTT_Order"))
    assert model.predict([[0.0001, -0.0001]]).item() == 0
    assert model.predict([[0, 0.00011]]).item() == 4


@pytest.mark.parametrize("empty_rows", [[], [(2, "", {})]])
def test_a_product_of_no_links_is_one(load, empty_rows):
    units = [("i",), ("o", "Act_Product", 7), ("o", "Act_Product")]
    assert load(network_text(units, [*empty_rows, (3, "", {1: 2})])).predict([3]).tolist() == [1, 6]


@pytest.mark.parametrize(
    "links, weights", [("2:-2,25000,  1: 1,50000", -0.75), ("2:-2,25,1:1,5", -0.75), ("2:-2,1:1", -1)]
)
def test_decimal_commas_are_told_from_those_between_links(load, links, weights):
    text = network_text([("i",), ("i",), ("o", "", "0,5", "", "0,0")], [(3, "", {1: 0, 2: 0})])
    text = text.replace("1:0,\n     2:0", links).replace("0 | 0 | h", "0,0 | 0,0 | h")
    assert load(text).predict([1, 1]) == pytest.approx([logistic(weights + 0.5)])


def test_outputs_keep_their_order_and_special_units_are_frozen(load):
    units = [("o", "Act_Identity"), ("i",), ("so", "Act_IdentityPlusBias", 1), ("h", "Act_Identity"), ("i",)]
    model = load(network_text(units, [(1, "", {4: 2, 3: 1}), (3, "", {5: 7}), (4, "", {2: 3})]))
    assert model.predict([1, 10]).tolist() == [77, 71]
    assert model.size == 3


def test_time_delay_units_that_are_no_window_are_copied_with_a_warning(load):
    units = [("i",)] * 4 + [("o", "Act_TD_Elliott", 1), ("o", "Act_TD_Elliott", 9)]
    rows = [f"{n + 1} | 1 | {n + 1} | {-n} | 0 | 0" for n in range(4)] + ["5|2|1|0|0|1", "6|2|2|-1|2|1"]
    with pytest.warns(netdsl.Warning, match="no window"):
        model = load(network_text(units, [(5, "", {1: 1, 2: 2})], "TimeDelay_Order", more=rows))
    assert model.predict([0, 0, 1, 0.5]).tolist() == [0.5, 0.75]


GOOD = network_text([("i",), ("h",), ("o",)], [(2, "", {1: 1.5}), (3, "", {1: 2.5, 2: 3.5})])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_saved_on_windows(load, encoding):
    text = GOOD.replace("\n", "\r\n").replace("generated", "# généré")
    assert load(text, encoding).network == load(GOOD).network


@pytest.mark.parametrize(
    "old, new, message, at",
    [
        ("Act_Logistic", "Act_Softmax", "activation function `Act_Softmax` is not supported", "| h |"),
        ("Topological_Order", "BAM_Order", "update function `BAM_Order` is not supported", "BAM_Order"),
        ("| o |", "| d |", "dual unit", "| d |"),
        ("| o |", "| h |", "no output unit", "| i |"),
        ("units : 3", "units : 999999999999", "says 999,999,999,999 units, but the file has 3", "units :"),
        ("connections : 3", "connections : 4", "says 4 connections", "connections :"),
        ("2:3.5", "7:3.5", "no unit 7", "7:3.5"),
        ("2:3.5", "2:nan", "`nan` is not a finite number", "nan"),
        ("2:3.5", "2:3, 5", "source:weight", "3, 5"),
        ("1:1.5", "3:1.5", "cycle of units: 2 -> 3 -> 2", "| h |"),
        ("2 | | | 0", "4 | | | 0", "unit 2 should come next", "4 | | |"),
        ("3 |  | 1:2.5", "3 | odd | 1:2.5", "site `odd` is not defined", "odd"),
    ],
)
def test_faults_name_their_line(load, old, new, message, at):
    with pytest.raises(netdsl.SpecError, match=message) as caught:
        load(GOOD.replace(old, new))
    assert at in caught.value.span.text


def test_a_file_cut_anywhere_is_refused(load):
    for end in range(30, GOOD.rindex(RULE), 3):
        with pytest.raises(netdsl.SpecError) as caught:
            load(GOOD[:end])
        assert caught.value.span


# SNNS's own examples


@pytest.fixture
def examples(reference_data):
    return reference_data / "snns"


def patterns(path):
    columns = data.read_table(path).columns
    return [np.array([it.numbers for name, it in columns.items() if name[0] == side]).T for side in "xy"]


def test_every_example_loads_or_names_what_it_lacks(examples):
    refused = {}
    for path in [*examples.glob("*.net"), *examples.glob("*.pat"), *examples.glob("*.res")]:
        try:
            if path.suffix == ".net":
                model = netdsl.load(path, engine="numpy")
                assert np.isfinite(model.predict(np.ones((2, model.state.machine.wiring.inputs[0].size)))).all()
            else:
                assert len(data.read_table(path))
        except netdsl.Error as fault:
            refused[path.name] = re.search(r"ART\d|Dynamic_LVQ|variable dimensions|result file|$", fault.message)[0]
    assert refused == {
        "art1_letters.net": "ART1",
        "art2_tetra.net": "ART2",
        **{f"dlvq_ziff{end}.net": "Dynamic_LVQ" for end in ("", "_trained", "_untrained")},
        **dict.fromkeys(["bdg_variable.pat", "watch.pat"], "variable dimensions"),
        "letters.res": "result file",
    }


@pytest.mark.parametrize(
    "name, inputs, outputs, within",
    [
        ("xor", [[0, 0], [0, 1], [1, 0], [1, 1]], [[0.11254], [0.88014], [0.91424], [0.10377]], 6e-6),
        ("spirals_dda", [-4.84593, -3.23795], [0.63760, 1.69399], 2e-5),
    ],
)
def test_stored_activations(examples, engine, name, inputs, outputs, within):
    model = netdsl.load(examples / f"{name}.net", engine=engine)
    np.testing.assert_allclose(model.predict(inputs), outputs, atol=within, rtol=0)


@pytest.mark.parametrize(
    "name, table, error, classifies",
    [
        ("letters", "letters", 0.36771, True),
        ("encoder", "encoder", 0.05292, True),
        ("font", "font", 0.41017, True),
        ("bdg_TDNN", "bdg_TDNN", 0.08443, True),
        ("eight_elman", "eight_016", 0.00385, False),
        ("eight_jordan", "eight_016", 0.00294, False),
    ],
)
def test_summed_squared_errors(examples, engine, name, table, error, classifies):
    model, table = netdsl.load(examples / f"{name}.net", precision="float64", engine=engine), examples / f"{table}.pat"
    assert ((model.predict(table) - patterns(table)[1]) ** 2).sum() == pytest.approx(error, abs=6e-6)
    assert not classifies or model.evaluate(table)["accuracy"] == 1


def test_letters_match_the_result_file(examples):
    records = re.split(r"#\d+\.1", (examples / "letters.res").read_text())[1:]
    expected = np.array([record.split()[26:] for record in records], float)
    model = netdsl.load(examples / "letters.net", precision="float64", engine="numpy")
    np.testing.assert_allclose(model.predict(examples / "letters.pat"), expected, atol=5.5e-6, rtol=0)


def test_a_time_delay_network_keeps_its_shared_weights(examples):
    model = netdsl.load(examples / "bdg_TDNN.net", engine="numpy")
    assert "x -> h: window(3)" in model.network.to_spec()
    assert model.size == 504 + 8 + 3
    np.testing.assert_allclose(model.predict(examples / "bdg_TDNN.pat")[0], [0.89559, 0.04264, 0.03322], atol=6e-6)


@pytest.mark.parametrize(
    "name, table, options, first, last",
    [
        ("xor", "xor", {"rate": 0.2}, 1.48720, 1.02740),
        ("encoder", "encoder", {"rate": 2.0}, 15.01238, 4.26193),
        ("encoder", "encoder", {"rate": 0.8, "momentum": 0.6, "flat_spot": 0.1}, 15.04783, 3.11198),
        ("eight_elman", "eight_016", {"rate": 0.2, "truncate": 1}, 4.66012, 2.90547),
        ("eight_jordan", "eight_016", {"rate": 0.2, "truncate": 1, "feedback": "target"}, 4.15072, 2.69557),
    ],
)
def test_training_follows_the_check_files(examples, name, table, options, first, last):
    model, table = netdsl.load(examples / f"{name}_untrained.net", precision="float64"), examples / f"{table}.pat"
    history = model.fit(table, method="sgd", batch=1, shuffle=False, epochs=50, **options)
    errors = 2 * len(data.read_table(table)) * history.loss  # SNNS sums over the patterns, with no half
    np.testing.assert_allclose(errors[[0, -1]], [first, last], atol=2e-5, rtol=0)


def test_a_kohonen_network_is_a_map_on_the_grid_of_its_positions(tmp_path):
    centres = [(row, column) for row in range(2) for column in range(3)]
    links = [(3 + number, "", {1: a, 2: b}) for number, (a, b) in enumerate(centres)]
    text = network_text([("i",)] * 2 + [("h", "Act_Euclid")] * 6, links, "Kohonen_Order")
    for number, (row, column) in enumerate(centres, 3):
        text = text.replace(f"| {number},1,0 |", f"| {column + 5}, {row + 1}, 0 |")
    (tmp_path / "map.net").write_text(text)
    (tmp_path / "rows.csv").write_text("1,2.5\n0,0.5\n")
    model = netdsl.load(tmp_path / "map.net", engine="numpy")
    assert model.predict([1, 2.5]) == pytest.approx([math.dist(centre, (1, 2.5)) for centre in centres])
    assert model.survey([[1, 2.5]]).places.tolist() == [[1, 2]]
    assert model.evaluate(tmp_path / "rows.csv")["quantisation_error"] == 0.5
    assert model.plot("umatrix", data=tmp_path / "rows.csv").kind == "umatrix"
    model.fit([[1, 2.5]], epochs=2, radius=0)
    assert model.predict([1, 2.5])[-1] == pytest.approx(0.5 * 0.9 * 0.99)
