import io
import os
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pygraphviz
import pytest
from pictures import SVG, network, texts, tips
from PIL import Image

import netdsl

NAMES = ["<b>&a:1{|}", "{a}", "a|b", "<x>", "a&amp;b", "C:\\new\\", "h[0:3]", '"\\N\\l"', "$x_{$</script>", "--> ]]> é"]
XOR = netdsl.parse("network xor = 2-1-1x")


def dot_file(picture):
    return pygraphviz.AGraph(string=picture.render("dot").decode())


def laid_out_again(picture):
    return dot_file(picture).draw(format="svg", prog="dot")


def test_a_dot_file_has_real_names_and_clusters_and_no_positions():
    graph = dot_file(XOR.draw())
    clusters = {cluster.name: cluster.nodes() for cluster in graph.subgraphs()}
    assert clusters == {"cluster_x": ["x[0]", "x[1]"], "cluster_h1": ["h1"], "cluster_y": ["y"]}
    assert sorted(graph.edges()) == [("h1", "y"), ("x[0]", "h1"), ("x[0]", "y"), ("x[1]", "h1"), ("x[1]", "y")]
    assert "pos" not in graph.string() and "layout" not in graph.string()
    placed = dot_file(XOR.draw(positions=True))
    assert all(node.attr["pos"] for node in placed.nodes())


def test_a_dot_file_of_layers_keeps_each_link_and_its_label():
    graph = dot_file(network("input x[9];output y[_];x -> y: window(3);y -> y: delay=2").draw(view="layers"))
    assert graph.nodes() == ["x", "y"] and graph.edges() == [("x", "y"), ("y", "y")]
    window, loop = (edge.attr for edge in graph.edges())
    assert "window 3" in window["label"] and "delay 2" in loop["label"] and loop["style"] == "dashed"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with TikZ")
def test_tikz_compiles_to_one_page_with_every_shape_and_name_as_text(tmp_path):
    names = [*NAMES, r"\input{absent} 50% #1 ^~`"]
    net = network("input x[4, 4];output y[3, 3];output z;x -> y: window(2, 2);z -> z: delay=1, weights=-1")
    for name in names:
        net.input(name).link(name, "z", weights=2)
    picture = net.draw(tmp_path / "net.tex", weights="numbers")
    tex, svg = (tmp_path / "net.tex").read_text("utf-8"), picture.svg()
    assert tex.count("\\node") == len(texts(picture))
    assert tex.count("\\path") == len(re.findall("<(ellipse|polygon|polyline|path) ", svg))
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "net.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and "(1 page," in done.stdout, done.stdout[-1000:]


@pytest.mark.parametrize("view", ["units", "layers"])
@pytest.mark.parametrize("name", NAMES)
def test_names_are_shown_as_typed(name, view):
    net = netdsl.Network(name).input(name, 2).output("y").link(name, "y")
    picture = net.draw(view=view, tooltips=True)
    assert name in texts(picture)
    assert [tip for tip in tips(picture) if tip.startswith(name) and " → y" in tip]
    assert name in [text.text for text in ElementTree.fromstring(laid_out_again(picture)).iter(f"{SVG}text")]


def test_a_very_long_name_is_cut_and_a_big_plate_is_shaded():
    net = netdsl.Network().input("a" * 20_000, (28, 28)).output("y", ("_", "_")).link("a" * 20_000, "y", "pool(2, 2)")
    picture = net.draw(input=np.ones(784), tooltips=True)
    assert "a" * 119 + "…" in texts(picture)
    assert picture.svg().count("<polygon") > 784 + 196


def test_control_characters_cannot_break_a_file():
    assert "a b\ufffd" in texts(netdsl.Network().input("a\nb\x01").output("y").draw())


@pytest.mark.parametrize(
    ("extension", "start"), [("svg", b"<svg"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph")]
)
def test_the_extension_names_the_format(tmp_path, extension, start):
    XOR.draw(tmp_path / f"xor.{extension}")
    assert (tmp_path / f"xor.{extension}").read_bytes().startswith(start)


def test_an_unknown_extension_lists_the_known_ones(tmp_path):
    with pytest.raises(netdsl.Error, match=r"\.svg, \.png, \.pdf, \.dot"):
        XOR.draw(tmp_path / "xor.jpg")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "remedy"),
    [({"theme": "drak"}, "`dark`"), ({"wieghts": True}, "`weights`"), ({"max_units": 0}, "3 or more")],
)
def test_a_wrong_option_gets_a_remedy(options, remedy):
    with pytest.raises(netdsl.Error, match=remedy):
        XOR.draw(**options)


def test_themes_and_resolution_reach_the_pixels():
    def pixels(dpi, **options):
        return np.array(Image.open(io.BytesIO(XOR.draw(**options).render("png", dpi))).convert("RGB")).astype(int)

    light, dark, plain = (pixels(50, theme=theme) for theme in ("light", "dark", "bw"))
    assert np.median(light) == 255 and np.median(dark) < 40
    assert np.ptp(light, axis=2).max() > 100 and np.ptp(plain, axis=2).max() == 0
    assert len(pixels(100)) == pytest.approx(2 * len(light), abs=2)


def test_an_svg_is_the_same_each_time_and_has_no_ids_to_clash():
    assert XOR.draw(tooltips=True).svg() == XOR.draw(tooltips=True).svg()
    assert not re.search(r"\bid=", XOR.draw(tooltips=True).svg())


def test_drawing_needs_no_program_and_makes_no_noise(tmp_path):
    command = [sys.executable, "-m", "netdsl", "draw", "2-1-1x", "-o", "xor.png"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": ""}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "wrote xor.png\n")
    assert Image.open(tmp_path / "xor.png").width > 500
