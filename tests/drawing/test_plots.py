import numpy as np
import pytest
from matplotlib.collections import PathCollection
from matplotlib.colors import to_hex
from pictures import network, texts

import netdsl
from netdsl.drawing.plots.curves import learning_curve
from netdsl.drawing.theme import THEMES
from netdsl.files import shipped

SPECS = shipped("specs")


def model_of(body):
    return netdsl.Model(network(body), engine="numpy", precision="float64")


def labels(ticks):
    return [tick.get_text() for tick in ticks]


@pytest.fixture(scope="module")
def penguins():
    model = netdsl.load(SPECS / "penguins.net", engine="numpy")
    model.fit(epochs=8, rate=0.03)
    return model


def test_the_learning_curve_is_the_history(penguins):
    figure, (history,) = penguins.plot(), penguins.histories
    training, validation = figure.axes[0].lines
    assert figure.kind == "learning" and list(training.get_xdata()) == list(range(1, 9))
    assert np.array_equal(training.get_ydata(), history.loss)
    assert np.array_equal(validation.get_ydata(), history.validation)


def test_the_validation_curve_shows_only_the_epochs_that_were_measured():
    model, X = model_of("input x\noutput y: linear\nx -> y"), np.linspace(-1, 1, 8)[:, None]
    history = model.fit(X, 2 * X, "sgd", rate=0.05, epochs=12, check_every=5, validation=(X / 2, X))
    _, validation = model.plot("learning").axes[0].lines
    assert list(validation.get_xdata()) == [1, 5, 10, 12]
    assert np.array_equal(validation.get_ydata(), history.validation[[0, 4, 9, 11]])


@pytest.mark.parametrize("hues", [("blue", "orange", "green"), ("orange", "green")])
def test_classes_named_after_colours_are_drawn_in_them(hues):
    rows = "".join(f"{place} {place % 2} -> {hue}\n" for place, hue in enumerate(hues))
    model = netdsl.Model(netdsl.parse(f"network n = 2-_\ndata {{\n{rows}}}"), engine="numpy")
    model.fit(epochs=1)
    dots = [each for each in model.plot("regions").axes[0].collections if isinstance(each, PathCollection)]
    drawn = {hues[round(each.get_offsets()[0, 0])]: to_hex(each.get_facecolor()[0]) for each in dots}
    assert drawn == {hue: {"blue": "#0072b2", "orange": "#d55e00", "green": "#009e73"}[hue] for hue in hues}


def test_a_unit_at_a_half_is_not_mapped_at_full_strength():
    model = netdsl.Model(netdsl.parse("network n = 2-1-1: init=0\ndata {\n0 0 -> 0\n1 1 -> 1\n}"), engine="numpy")
    model.fit(method="sgd", rate=1e-9, epochs=1)
    assert model.plot("responses").axes[0].images[0].get_array().max() == pytest.approx(0.5)


def test_the_confusion_matrix_counts_the_test_part(penguins):
    (axes,) = penguins.plot("confusion").axes
    counts = np.zeros((3, 3), int)
    for text in axes.texts:
        counts[text.get_position()[::-1]] = int(text.get_text())
    assert counts.tolist() == penguins.scores["test"]["confusion"]["counts"]
    assert labels(axes.get_yticklabels()) == ["Adelie", "Chinstrap", "Gentoo"]


def test_regions_are_in_the_tables_units(penguins):
    axes = penguins.plot("regions", y="body_mass_g").axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("flipper_length_mm", "body_mass_g")
    assert 2000 < axes.get_ylim()[0] < 2700 and 6300 < axes.get_ylim()[1] < 7000
    with pytest.raises(netdsl.Error, match="did you mean `body_mass_g`"):
        penguins.plot("regions", x="body_mass")


def test_a_threshold_units_boundary_is_its_line():
    model = model_of("input x[2];output y: bias=-3;x -> y: weights=[2, 2]")
    axes = model.plot("regions", data=([[0, 0], [0, 1], [1, 0], [1, 1]], [[0], [0], [0], [1]])).axes[0]
    boundary = next(each for each in axes.collections if getattr(each, "filled", None) is False)
    assert boundary.get_paths()[0].vertices.sum(axis=1) == pytest.approx(1.5, abs=1e-3)


def test_the_fitted_curve_is_the_networks_function():
    model = model_of("input x;output y: tanh, bias=0.5;x -> y: weights=2")
    (curve,) = model.plot("fit", data=([[-1], [0], [2]], [[0], [0.5], [1]])).axes[0].lines
    assert curve.get_ydata() == pytest.approx(np.tanh(2 * curve.get_xdata() + 0.5))


def test_with_several_inputs_predictions_are_set_against_targets():
    model = model_of("input x[2];output y: linear;x -> y: weights=[1, 10]")
    (points,) = model.plot("fit", data=([[1, 2], [3, 4]], [[20], [45]])).axes[0].collections
    assert points.get_offsets().tolist() == [[20, 21], [45, 43]]


def test_a_forecast_goes_on_as_the_models_own_does():
    model, table = netdsl.load(SPECS / "sunspots.net", engine="numpy"), SPECS / "sunspots_yearly.csv"
    model.fit(epochs=1)
    actual, predicted, onward, *_ = model.plot("forecast", steps=5).axes[0].lines
    assert actual.get_ydata() == pytest.approx(np.loadtxt(table, delimiter=",", skiprows=1)[1:, 1], abs=1e-3)
    assert predicted.get_ydata() == pytest.approx(model.predict(table)[:-1], abs=1e-2)
    assert onward.get_ydata()[1:] == pytest.approx(model.forecast(table, 5)["SUNACTIVITY"], abs=1e-2)


@pytest.mark.filterwarnings("ignore:the rows of")
def test_a_dated_series_is_plotted_drawn_and_explained_by_its_dates(tmp_path):
    months = np.arange("2001-01", "2011-04", dtype="datetime64[M]").astype("datetime64[D]")
    sales = 50 + 10 * np.sin(np.arange(120))
    (tmp_path / "a.csv").write_text(
        "day,sales\n" + "".join(f"{a},{b}\n" for a, b in zip(months[:120][::-1], sales[::-1], strict=True))
    )
    model = netdsl.load("_-2-_", engine="numpy")
    model.fit(tmp_path / "a.csv", target="sales", inputs=["day", "sales"], ahead=1, epochs=1)
    assert np.array_equal(model.plot("forecast").axes[0].lines[0].get_xdata(), months[1:120])
    axes = model.plot("forecast", data=tmp_path / "a.csv", steps=3).axes[0]
    actual, _, onward, *_ = axes.lines
    assert axes.get_xlabel() == "day" and np.array_equal(actual.get_xdata(), months[1:120])
    assert actual.get_ydata() == pytest.approx(sales[1:], abs=1e-3)
    assert np.array_equal(onward.get_xdata(), months[119:])
    assert onward.get_ydata()[1:] == pytest.approx(model.forecast(tmp_path / "a.csv", 3)["sales"], rel=1e-5)
    assert {"day sin(year)", "day cos(year)"} <= {*texts(model.draw())}
    row = {"day": "2010-12-01", "sales": sales[-1]}
    assert model.explain(row)["answer(y)"] == pytest.approx(model.predict(tmp_path / "a.csv")[0], rel=1e-5)


def test_a_hinton_squares_area_is_its_weight():
    model = model_of("input x[3];output y: bias=2;x -> y: weights=[4, -1, 3], mask=[1, 1, 0]")
    (squares,) = model.plot("hinton").axes[0].collections
    areas = np.array([np.ptp(path.vertices, axis=0).prod() for path in squares.get_paths()])
    assert 4 * areas / areas[0] == pytest.approx([4, 1, 2])
    positive, negative = (list(bytes.fromhex(getattr(THEMES["light"], sign)[1:])) for sign in ("positive", "negative"))
    assert (255 * squares.get_facecolors()[:, :3]).round().tolist() == [positive, negative, positive]


def test_fields_are_the_weights_in_the_shape_of_the_image():
    model = model_of("input x[6];output y[2];x -> y")
    images = [axes.collections[0].get_array() for axes in model.plot("fields", shape=(2, 3)).axes[:2]]
    assert np.array_equal(images, model.weights("x", "y").reshape(2, 2, 3))
    windows = model_of("input x[5, 5];output y[_, _, 2];x -> y: window(2, 3)")
    assert np.array_equal(
        windows.plot("fields").axes[1].collections[0].get_array(), windows.weights("x", "y")[1, ..., 0]
    )


@pytest.mark.parametrize(("lattice", "distances"), [("block", [11 / 3, 3, 3, 17 / 3]), ("hex", [2, 3, 3, 5])])
def test_a_umatrix_averages_over_the_lattices_neighbours(lattice, distances):
    net = network("input x;output m[2, 2]: nearest;x -> m: distance, weights=[0, 1, 3, 7], rule=kohonen")
    model = netdsl.Model(net.train("rules", lattice=lattice), engine="numpy")
    assert model.plot("umatrix").axes[0].collections[0].get_array().tolist() == pytest.approx(distances)
    assert model.plot("planes").axes[0].collections[0].get_array().tolist() == [0, 1, 3, 7]


def test_settling_shows_each_state_and_its_energy():
    model = model_of("visible m[3]: sign, bias=none;m <-> m: weights=1")
    *strip, graph = model.plot("settling", input="-1 1 1").axes
    assert [axes.collections[0].get_array().tolist() for axes in strip] == [[[-1, 1, 1]], [[1, 1, 1]]]
    assert graph.lines[0].get_ydata().tolist() == [1, -3]
    assert "<image" not in graph.figure.svg()  # viewers would blur a bitmap


@pytest.mark.parametrize(("first", "last"), [(0.8, 0.02), (0.9, 0.0012), (5, 1e-9), (0.3, 0.29)])
def test_a_learning_curves_axis_has_several_labels(first, last):
    axes = learning_curve("sgd", np.geomspace(first, last, 30), np.empty(0)).axes[0]
    low, high = axes.get_ylim()
    assert 3 <= sum(low <= tick <= high for tick in axes.get_yticks()) <= 10


def test_importance_ranks_the_inputs_by_the_harm_of_shuffling_them():
    model, X = (
        model_of("input x[3];output y: linear;x -> y: weights=[1, 0, 3]"),
        np.random.default_rng(0).normal(size=(900, 3)),
    )
    axes = model.plot("importance", data=(X, model.predict(X))).axes[0]
    assert labels(axes.get_yticklabels()) == ["x[2]", "x[0]", "x[1]"]
    most, less, none = (bar.get_width() for bar in axes.patches)
    assert most / less == pytest.approx(9, rel=0.15) and none == 0  # the squared error goes with the squared weight


def test_a_lesion_curve_follows_the_lost_units_and_leaves_the_model_alone():
    model = model_of("input x;hidden h[4]: linear;output y: linear;x -> h: weights=1;h -> y: weights=0.25")
    (curve,) = model.plot("lesions", data=([[2]], [[2]]), trials=2).axes[0].lines
    assert curve.get_xydata().tolist() == [[0, 0], [0.25, 0.5], [0.5, 1], [0.75, 1.5], [1, 2]]
    assert model.predict([2]) == [2]


@pytest.mark.parametrize(
    ("layer", "more"),
    [("x", ""), ("h", ";h -> h: delay=1"), ("h", ";h[0:2] -> h[2:4]"), ("h", ";h <-> h;settle h: steps=40")],
)
def test_compiled_lesions_are_those_of_units_that_are_off(layer, more):
    whole = network("input x[4];hidden h[4]: tanh, start=0.5;output y: linear;x -> h -> y" + more)
    model, X = netdsl.Model(whole), np.random.default_rng(0).normal(size=(9, 4))
    cut = netdsl.Model(model.network.set(f"{layer}[1:3]", "off"), engine="numpy")
    found = model.state.machine.predict(model.state.examples(X)[0], off={layer: np.array([False, True, True, False])})
    assert np.allclose(found, cut.predict(X), atol=1e-5) and not np.allclose(found, model.predict(X), atol=1e-3)


def test_a_memory_is_plotted_settling_and_not_as_one_dot():
    model = netdsl.load(SPECS / "hopfield.net", engine="numpy")
    model.fit()
    assert model.plot().kind == "settling" and model.plot("learning").kind == "learning"


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("hintn", {}, "did you mean `hinton`"),
        ("hinton", {"steps": 3}, "an option of `forecast`"),
        ("hinton", {"layer": "x"}, "no weights lead into `x`"),
        ("learning", {}, "train it first"),
        ("confusion", {}, "needs examples"),
        ("umatrix", {}, "no map"),
        ("fields", {}, "--shape"),
        ("hinton", {"path": "a.dot"}, r"\.svg, \.png, \.pdf"),
    ],
)
def test_a_plot_that_cannot_be_made_says_what_it_needs(kind, options, message):
    with pytest.raises(netdsl.Error, match=message):
        model_of("input x[2];output y;x -> y").plot(kind, **options)


def test_names_stay_text(tmp_path):
    names = ["$x_{$</script>", "_hidden", "$a$"]
    rows = (f"{row},{row % 5},{names[row % 3]}" for row in range(30))
    (tmp_path / "odd.csv").write_text("\n".join([r"$\bad$,<b>&,class", *(f"{row}" for row in rows)]))
    model = netdsl.load("_-_", engine="numpy")
    model.fit(tmp_path / "odd.csv", target="class", inputs=[0, 1], epochs=1)
    assert {*names, r"$\bad$", "<b>&"} <= {*texts(model.plot("regions"))}
    assert {*names} <= {*texts(model.plot("confusion"))} & {*texts(model.plot("hinton"))}


@pytest.mark.parametrize(("extension", "theme"), [("svg", "light"), ("png", "dark"), ("pdf", "bw")])
def test_a_saved_plot_is_the_same_each_time(penguins, tmp_path, extension, theme):
    paths = [tmp_path / f"{name}.{extension}" for name in "ab"]
    for path in paths:
        penguins.plot("confusion", path, theme=theme)
    assert paths[0].read_bytes() == paths[1].read_bytes()
    assert extension.encode() in paths[0].read_bytes()[:8].lower()


def test_responses_are_each_hidden_units_values_over_the_inputs():
    model = model_of("input x[2]; hidden h[2]: linear; output y; x -> h: weights=[[1, 0], [0, -1]]; h -> y")
    rows = np.array([[-1, -1], [1, 1], [1, -1.0]]), np.array([[0], [1], [0.0]])
    (axes,) = model.plot("responses", data=rows).axes
    assert labels(axes.texts) == ["h[0]", "h[1]"]
    mosaic = axes.images[0].get_array()
    first, second = np.split(mosaic.compressed().reshape(64, 128), 2, axis=1)
    rising = np.linspace(-1, 1, 64)
    assert np.allclose(first, rising) and np.allclose(second, rising[:, None])  # the top row comes first

    model = model_of("input x; hidden h[2]: tanh; output y: linear; x -> h: weights=[[2], [-1]]; h -> y")
    (axes,) = model.plot("responses", data=(np.array([[0], [1], [2.0]]), np.array([[0.1], [0.5], [3]]))).axes
    for line, weight in zip(axes.lines, (2, -1), strict=True):
        assert np.allclose(line.get_ydata(), np.tanh(weight * line.get_xdata()))


def test_a_map_unfolds_with_a_line_between_each_pair_of_neighbours():
    corners = "[[0, 0], [0, 1], [1, 0], [1, 1]]"
    model = model_of(f"input x[2]; output m[2, 2]: nearest; x -> m: distance, weights={corners}")
    _, lines, centres = model.plot("unfolding").axes[0].collections
    assert centres.get_offsets().tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert [np.linalg.norm(a - b) for a, b in lines.get_segments()] == [1, 1, 1, 1]
