import nbformat
import pytest
from nbclient import NotebookClient

CELLS = {
    "load": "import netdsl\n%load_ext netdsl",
    "spec": "%%netdsl --layers --set width=7\nlet width = 3\nnetwork wide = 2-width-1",
    "network": "wide",
    "history": "model = netdsl.Model(wide, engine='numpy')\nmodel.fit([[0, 1], [1, 0]], [[0], [1]], epochs=3)",
    "model": "model",
    "plot": "model.plot('hinton')",
    "trained": "%%netdsl gate --train\nnetwork n = 1-1\ndata {\n0 -> 1\n1 -> 0\n}\ntrain rprop: tolerance=0.1",
    "answer": "print(gate.predict([0])[0] > 0.9)",
    "mistake": "%%netdsl\nnetwork n = 2-1: output=tanhh",
    "unmet": "%%netdsl --train\nnetwork n {\ninput x\noutput y: linear\nx -> y: weights=2\n}\nexpect 1 -> 3",
}


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in CELLS.values()])
    folder = {"metadata": {"path": str(tmp_path_factory.mktemp("notebook"))}}
    NotebookClient(notebook, timeout=120, allow_errors=True, resources=folder).execute()
    return {name: cell.outputs for name, cell in zip(CELLS, notebook.cells, strict=True)}


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("spec", ["21 parameters"]),
        ("network", ["7 hidden"]),
        ("history", ["epoch"]),
        ("model", ["negative"]),
        ("plot", ["largest |w|"]),
        ("trained", ["b = ", "epoch (rprop)"]),
    ],
)
def test_cells_show_pictures(outputs, cell, words):
    for output, word in zip(outputs[cell], words, strict=True):
        assert word in output.data["image/svg+xml"]


def test_the_magic_keeps_the_trained_model(outputs):
    assert outputs["answer"][0].text == "True\n"


def test_a_mistake_is_shown_at_its_line_with_no_traceback(outputs):
    (output,) = outputs["mistake"]
    assert "<cell>:2:25" in output.text and "did you mean `tanh`" in output.text and "Traceback" not in output.text
    assert "expectation not met" in outputs["unmet"][-1].text
