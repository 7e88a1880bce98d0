"""Edge lists and named units, against NumPy loops over the rows of the file."""

import csv
import gzip

import networkx as nx
import numpy as np
import pytest
import scipy.sparse

import netdsl
from netdsl import SpecError

ROWS = [
    ("AVAL", "AVAR", 2, "chemical", 1),
    ("PLML", "AVAL", 3, "chemical", 3),
    ("PLMR", "AVAR", -4, "chemical", 0),
    ("PLML", "AVAL", 1, "chemical", 3),
    ("AVAR", "AVAR", 1, "chemical", 2),
    ("AVAR", "PLMR", 5, "gap", 1),
    ("PLMR", "AVAR", 5, "gap", 1),
    ("AVAL", "PLML", 2, "gap", 1),
]
CELLS = ["AVAL", "AVAR", "PLML", "PLMR"]
TEXT = "pre,post,weight,type,lag\n" + "".join(",".join(map(str, row)) + "\n" for row in ROWS)
X = np.random.default_rng(0).normal(size=(1, 9, 1))


@pytest.fixture
def build(tmp_path):
    def build(link, text=TEXT, layer="n[_]: tanh", more="", engine="numpy"):
        (tmp_path / "wiring.csv").write_text(text)
        spec = f'input u\nhidden {layer}\noutput y: linear\n{link}\nu -> n["PLM*"]: weights=1\nn["AVA*"] -> y\n{more}'
        return netdsl.Model(netdsl.parse(spec, folder=tmp_path), precision="float64", engine=engine)

    return build


def matrix(kind, scale=1.0):
    found = np.zeros((4, 4))
    for source, target, weight, *_ in (row for row in ROWS if row[3] == kind):
        found[CELLS.index(target), CELLS.index(source)] += scale * weight
    return found


def test_rows_become_connections_and_repeated_pairs_add(build):
    model = build('n -> n: edges("wiring.csv", weight=0.1 * weight, where=type == "chemical"), delay=1')
    assert model.names("n") == CELLS
    assert np.allclose(model.weights("n", "n"), matrix("chemical", 0.1))
    assert model.weights("n", "n", sparse=True).nnz == 4
    assert np.allclose(model.weights('n["PLM*"]', 'n["AVAR", "AVAL"]'), [[0, -0.4], [0.4, 0]])
    assert model.weights("u", 'n["PLM*"]').shape == (2, 1)
    assert model.size == 4 + 2 + 2 + 4 + 1


@pytest.mark.parametrize("engine", ["numpy", "native"])
@pytest.mark.parametrize("tied", ["", ", tie_by=type"])
def test_each_edge_has_its_own_delay(build, engine, tied):
    model = build(f'n -> n: edges("wiring.csv", weight=0.1 * weight, delay=lag{tied})', engine=engine)
    past = np.zeros((3 + 9, 4))
    for t in range(3, 12):
        for name in ("PLML", "PLMR", "AVAL", "AVAR"):  # the one undelayed edge runs from PLMR to AVAR
            terms = [0.1 * w * past[t - lag, CELLS.index(a)] for a, b, w, _, lag in ROWS if b == name]
            past[t, CELLS.index(name)] = np.tanh(sum(terms) + X[0, t - 3, 0] * name.startswith("PLM"))
    assert np.allclose(model.predict(X, layer="n")[0], past[3:])
    assert model.size == (2 if tied else 7) + 9
    gradient, start, slopes = model.gradient(X, X)[1], model.parameters.copy(), []
    for step in 1e-6 * np.eye(model.size)[:7]:
        model.parameters = start + step
        above = model.gradient(X, X)[0]
        model.parameters = start - step
        slopes.append((above - model.gradient(X, X)[0]) / 2e-6)
    assert np.allclose(gradient[:7], slopes, atol=1e-6)


def test_gap_junctions_listed_either_way_are_one_weight_each(build):
    link = 'n <-> n: edges("wiring.csv", weight=weight, where=type != chemical), diffusive\nintegrate n: dt=0.01'
    model = build(link, layer="n[_]: derivative=net, bias=none")
    junctions = np.maximum(matrix("gap"), matrix("gap").T)
    assert np.array_equal(model.weights("n", "n"), junctions) and model.size == 2 + 2 + 2 + 1
    v = np.zeros(4)
    for u in X[0, :, 0]:
        v = v + 0.01 * (junctions @ v - junctions.sum(axis=1) * v + [0, 0, u, u])
    assert np.allclose(model.predict(X, layer="n")[0, -1], v)


def test_a_saved_model_needs_no_file_and_keeps_its_names(build, tmp_path):
    (tmp_path / "cells.csv").write_text("name,side\nPLMR,R\nAVAL,L\nAVAR,R\nPLML,L\nspare,L\n")
    link = 'n -> n: edges("wiring.csv", weight=0.1 * weight, delay=lag, tie_by=type)'
    model = build(link, layer='n[_]: tanh, names="cells.csv"', more='set n["AVAL"]: off')
    spec = model.state.structure.to_spec()
    assert "off=[AVAL]" in spec and netdsl.parse(spec, folder=tmp_path) == model.state.structure
    model.fit(X, X, "sgd", epochs=2)
    model.save(tmp_path / "m.safetensors")
    model.export(tmp_path / "m.net")
    for name in ("cells.csv", "wiring.csv"):
        (tmp_path / name).unlink()
    for name in ("m.safetensors", "m.net"):
        again = netdsl.load(tmp_path / name, engine="numpy")
        assert again.names("n") == ["PLMR", "AVAL", "AVAR", "PLML", "spare"]
        assert np.array_equal(again.predict(X), model.predict(X))
        assert np.array_equal(again.weights("n", "n"), model.weights("n", "n"))
        assert not again.predict(X, layer="n")[..., 1].any()


def test_names_follow_formulas_and_one_to_one_links_and_reach_into_blocks(tmp_path):
    (tmp_path / "wiring.csv").write_text(TEXT)
    spec = """
        block double(x) -> y { hidden y = 2 * x }
        input u
        hidden drive[_], copy[_]: linear
        hidden v[_]: derivative=drive - v + u
        hidden average = mean(v)
        hidden r = tanh(v - average)
        hidden twice = double(r["PLMR", "AVA*"])
        output y = r["AVA?"]
        r -> drive: edges("wiring.csv", where=pre != post)
        r -> copy: one_to_one
    """
    model = netdsl.Model(netdsl.parse(spec, folder=tmp_path), engine="numpy")
    assert [model.names(name) for name in ("drive", "v", "r", "copy")] == [CELLS] * 4
    assert model.names("twice") == ["PLMR", "AVAL", "AVAR"] and model.names("y") == ["AVAL", "AVAR"]
    values = model.predict(X, layer=["r", "twice"])
    assert np.array_equal(values["twice"], 2 * values["r"][..., [3, 0, 1]])
    with pytest.raises(SpecError, match="have no names"):
        model.names("average")


def test_a_block_takes_an_edge_list_as_its_pattern(tmp_path):
    (tmp_path / "wiring.csv").write_text(TEXT)
    spec = """
        input u
        output s = lif(s, _, delay=1, pattern=edges("wiring.csv", weight=40 * weight, where=type == chemical))
        u -> s.drive["PLML"]: weights=60
    """
    model = netdsl.Model(netdsl.parse(spec, folder=tmp_path), engine="numpy")
    model.save(tmp_path / "m")
    (tmp_path / "wiring.csv").unlink()
    again = netdsl.load(tmp_path / "m", engine="numpy")
    assert again.names("s") == again.names("s.v") == CELLS
    assert again.predict(np.ones((3, 1))).argmax(axis=0).tolist() == [1, 2, 0, 0]  # when each first fires


def test_files_with_no_header_and_with_long_numbers_for_names(tmp_path):
    big = 720575940621039145
    (tmp_path / "e.txt.gz").write_bytes(gzip.compress(f"{big} {big + 1} 2.0\n29 {big} 3.0\n100 29 1.0\n".encode()))
    (tmp_path / "words.csv").write_text("a,b\nb,c\nc,a\n")
    net = netdsl.parse('output n[_]: linear\nn -> n: edges("e.txt.gz", weight=weight), delay=1', folder=tmp_path)
    assert netdsl.Model(net).names("n") == ["29", "100", str(big), str(big + 1)]
    assert netdsl.Model(net).weights(f'n["{big}"]', f'n["{big + 1}"]') == [[2]]
    net = netdsl.parse('output n[_]: linear\nn -> n: edges("words.csv"), delay=1', folder=tmp_path)
    assert netdsl.Model(net).weights("n", "n", sparse=True).nnz == 3


@pytest.mark.parametrize(
    ("options", "text", "layer", "words"),
    [
        ("weight=weight", TEXT.replace("-4", "NaN"), "n[_]", ["`weight` is missing or NaN", "wiring.csv:4"]),
        ("weight=weight", TEXT.replace("-4", "many"), "n[_]", ["`many` is not a number", "wiring.csv:4"]),
        ("weight=log(weight)", TEXT, "n[_]", ["not a finite number", "wiring.csv:4"]),
        ("", TEXT.replace("-4,", ""), "n[_]", ["has 4 cells", "wiring.csv:4"]),
        ("", TEXT.replace("PLMR,AVAR,-4", ",AVAR,-4"), "n[_]", ["has no `pre`", "wiring.csv:4"]),
        ("", TEXT, "n[_]: names=[AVAL, AVAR, PLML]", ["no unit `PLMR`", "wiring.csv:4", "`PLML`"]),
        ("", TEXT.replace("PLM", "PVM"), "n[_]", ["no unit named `PLM*`", "did you mean `PVM"]),
        ("", TEXT, "n[7]", ["no unit `AVAL`", "write `n[_]`"]),
        ("", TEXT, "n[3]: names=[a, b]", ["is given 2 names"]),
        ("", TEXT, "n[_]: names=[a, b, a]", ["`a` is listed twice"]),
        ("delay=lag / 2", TEXT, "n[_]", ["delay is 0.5", "wiring.csv:2"]),
        ('where=type == "Gap"', TEXT, "n[_]", ["no row has `Gap`", "`gap`"]),
        ("where=weight > 9", TEXT, "n[_]", ["no row of"]),
        ("weight=wieght", TEXT, "n[_]", ["no column `wieght`", "`weight`"]),
    ],
)
def test_mistakes_name_the_row_or_the_unit(build, options, text, layer, words):
    with pytest.raises(SpecError) as caught:
        build(f'n -> n: edges("wiring.csv", {options}), delay=1', text, layer)
    assert all(word in str(caught.value) for word in words), caught.value


def test_headings_find_the_ends_and_a_slip_of_typing_is_pointed_out(build):
    text = "type,target,source\ngap,AVAL,PLML\nGap,PLML,AVAL\n"
    with pytest.warns(netdsl.Warning, match="also holds `Gap`"):
        model = build('n -> n: edges("wiring.csv", weight=2, where=type == gap)', text)
    assert model.weights("n", "n").tolist() == [[0, 2], [0, 0]]


def test_a_cycle_is_reported_by_its_names_and_files_pass_the_gate(build):
    with pytest.raises(SpecError, match=r'no delay: n\["AVA.*"\] -> '):
        build('n -> n: edges("wiring.csv")')
    with pytest.raises(SpecError, match="outside the spec's own folder"):
        build('n -> n: edges("../wiring.csv"), delay=1')


def test_removing_a_named_unit_keeps_the_other_edges(tmp_path):
    (tmp_path / "wiring.csv").write_text(TEXT)
    net = netdsl.parse('output n[_]: tanh\nn -> n: edges("wiring.csv", weight=weight), delay=1', folder=tmp_path)
    model, kept = netdsl.Model(net.remove('n["PLML"]')), [0, 1, 3]
    assert model.names("n") == ["AVAL", "AVAR", "PLMR"]
    assert np.array_equal(model.weights("n", "n"), (matrix("gap") + matrix("chemical"))[np.ix_(kept, kept)])


def test_scipy_sparse_weights_go_in_and_come_out():
    given = scipy.sparse.random_array((5, 7), density=0.3, rng=0, format="csc")
    net = netdsl.Network(precision="float64").input("x", 7).output("y", 5, "linear", bias=None)
    model = netdsl.Model(net.copy().link("x", "y", weights=given), engine="numpy")
    assert model.size == given.nnz and (model.weights("x", "y", sparse=True) != given).nnz == 0
    assert np.allclose(model.predict(np.eye(7)), given.toarray().T)
    with pytest.raises(SpecError, match=r"shape \[7, 5\], where \[5, 7\]"):
        net.link("x", "y", weights=given.T).check()


def test_networkx_keeps_names_both_ways():
    graph = nx.DiGraph([("eye", "relay"), ("relay", "leg"), ("eye", "leg")])
    net = netdsl.from_networkx(graph, ["eye"], ["leg"])
    assert dict(net.unit_graph().nodes(data="name")) == {"x[0]": "eye", "h[0]": "relay", "y[0]": "leg"}
    assert netdsl.Model(netdsl.from_networkx(net.unit_graph())).names("h") == ["relay"]
    graph.edges["relay", "leg"]["weight"] = np.nan
    with pytest.raises(SpecError, match="the edge `relay` -> `leg` is not a finite"):
        netdsl.from_networkx(graph, ["eye"], ["leg"])


def test_cooks_wiring(reference_data):
    folder = reference_data / "connectomes"
    spec = """
        input  touch
        hidden n[_]: tanh
        output turn: linear
        n -> n: edges("cook2019_herm.csv", weight=0.02 * weight, where=type == "Generic_CS"), delay=1, keep_sign
        touch -> n["PLM*"]
        n["AVA*"] -> turn
        set n["AVAL"]: off
    """
    model = netdsl.Model(netdsl.parse(spec, folder=folder))
    names, weights = model.names("n"), model.weights("n", "n")
    rows = [
        row for row in csv.reader((folder / "cook2019_herm.csv").read_text().splitlines()) if row[3] == "Generic_CS"
    ]
    assert names == sorted({name for row in rows for name in row[:2]}) and np.count_nonzero(weights) == 4879
    assert np.allclose([weights[names.index(b), names.index(a)] for a, b, *_ in rows], [0.02 * int(r[2]) for r in rows])


@pytest.mark.parametrize(
    "text",
    [
        "post,pre,w\nB,A,1\nC,B,2\n",
        "id,from,to,w\n1,A,B,1\n2,B,C,2\n",
        ",pre,post,w\n0,A,B,1\n1,B,C,2\n",
        ",one,other,w\n0,A,B,1\n1,B,C,2\n",
        "Unnamed: 0,one,other,w\n0,A,B,1\n1,B,C,2\n",
        "pre_root_id,pre_type,post_root_id,post_type,w\nA,x,B,y,1\nB,y,C,y,2\n",
        "bodyIdPost,bodyIdPre,w\nB,A,1\nC,B,2\n",
    ],
)
def test_headings_give_the_direction_and_row_numbers_name_no_units(build, text):
    model = build('n -> n: edges("wiring.csv", weight=w), delay=1', text.replace("A", "AVA").replace("C", "PLM"))
    assert model.names("n") == ["AVA", "B", "PLM"]
    assert model.weights("n", "n").tolist() == [[0, 0, 0], [1, 0, 0], [0, 2, 0]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("id,kind,pre,post,w\n1,x,A,B,1\n2,x,B,C,1\n", "", "may be `id`, `kind` or `pre`, `post`"),
        ("cell,A,B\nA,0,1\nB,2,0\n", "", "is a matrix"),
        (",A,B,C\nA,0,1,1\nB,2,0,1\nC,0,0,0\n", "", "is a matrix"),
        (TEXT, ", where=lag > 0 and weight > 0", "multiply the conditions"),
    ],
)
def test_what_could_be_misread_is_refused(build, text, options, message):
    with pytest.raises(SpecError, match=message):
        build(f'n -> n: edges("wiring.csv"{options}), delay=1', text)


def test_extra_cells_in_a_table_of_names_lose_no_unit(build, tmp_path):
    (tmp_path / "cells.csv").write_text("name,kind\nPLMR,touch\nPLML,touch,tail\nAVAR,command\nAVAL,command\n")
    with pytest.warns(netdsl.Warning, match="1 row with too many cells, from line 3"):
        model = build('n -> n: edges("wiring.csv"), delay=1', layer='n[_]: tanh, names="cells.csv"')
        assert "tail" not in (picture := model.draw(colour="kind")._repr_svg_()) and "touch" in picture
    assert model.names("n") == CELLS[::-1]
    with pytest.raises(SpecError, match="this row has 6 cells"):
        build('n -> n: edges("wiring.csv"), delay=1', TEXT + "AVAL,AVAR,1,5,gap,1\n")
