"""The server parses only the lines that changed, and must find what a reading from scratch does."""

import random

import pytest

from netdsl.editor.document import Document
from netdsl.files import shipped

TYPED = ["", "\n", "\n\n", "{", "}", "(", ")", ",", ",\n", "data {\n", "#", '"', "x", " -> ", ":", "network n {\n"]


def findings(document):
    nodes = [node for each in document.statements for top in (*each.subject, *each.options) for node in top.walk()]
    return [(str(fault), fault.span) for fault in document.faults], [(node.kind, node.span) for node in nodes]


@pytest.mark.parametrize("name", ["xor", "lstm", "rbf", "hopfield"])
def test_edits_give_the_diagnostics_of_a_fresh_reading(name):
    chance, whole = random.Random(0), (shipped("specs") / f"{name}.net").read_text(encoding="utf-8")
    document = Document(whole)
    starts = [at + 1 for at, character in enumerate(whole) if character == "\n"]
    for _ in range(40):
        at = chance.choice(starts) - chance.choice([0, 0, 1, 1, 2, 5])
        text = whole[:at] + chance.choice(TYPED) + whole[at + chance.choice([0, 0, 1, 3]) :]
        document, fresh = Document(text, document), Document(text)
        (faults, nodes), (fresh_faults, fresh_nodes) = findings(document), findings(fresh)
        assert faults == fresh_faults, text
        assert nodes == fresh_nodes or not fresh.statements, text


def test_an_unchanged_line_is_not_parsed_again():
    first = Document("let a = 1\nlet b = 2\nnetwork n = 2-a-b\n")
    second = Document("let a = 1\nlet b = 23\nnetwork n = 2-a-b\n", first)
    assert second.statements[0] is first.statements[0] and second.network.shapes["y"] == (23,)
