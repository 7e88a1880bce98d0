from pathlib import Path

from pygments.token import Comment, Keyword, Name, Number, Operator, String, Text

from netdsl.editor import glossary
from netdsl.editor.highlighting import NetdslLexer
from netdsl.editor.reference import outdated
from netdsl.syntax.formulas import NAMES

ROOT = Path(__file__).parents[2]


def test_generated_tables_and_the_textmate_grammar_are_current():
    assert not list(outdated(ROOT)), "run `python -m netdsl.editor.reference`"


def test_a_stale_table_is_noticed(tmp_path):
    page = tmp_path / "docs/page.md"
    page.parent.mkdir()
    page.write_text("Before.\n<!-- table: pool options -->\nstale\n<!-- end -->\nAfter.\n")
    fresh = outdated(tmp_path)[page]
    assert "| `gain` |" in fresh and "stale" not in fresh and fresh.endswith("After.\n")


def test_every_name_in_a_formula_has_help():
    explained = {word.text for word in (*glossary.readable(), *glossary.formulas("loss"))}
    assert {word for names in NAMES.values() for word in names} <= explained


def test_highlighting_of_blocks():
    text = 'use "a"\nblock cell(x) -> h {\n  penalty h\n}\nhidden a = gru(x): reverse\nuse.0.sum -> gru'
    kinds = {word.strip(): kind for kind, word in reversed(list(NetdslLexer().get_tokens(text)))}
    assert [kinds[word] for word in ("use", "block", "penalty")] == [Keyword] * 3
    others = [kinds[word] for word in ("cell", "gru", "reverse", "use.0.sum")]
    assert others == [Name.Function, Name.Builtin, Name.Builtin, Name]


def test_highlighting():
    tokens = NetdslLexer().get_tokens('input -> "a#b": delay=0..2, frozen  # note\n  hidden h: tanh')
    assert [(kind, text.strip()) for kind, text in tokens if text.strip(" \n:,")] == [
        (Name, "input"),
        (Operator, "->"),
        (String.Double, '"a#b"'),
        (Name.Attribute, "delay"),
        (Operator, "="),
        (Number, "0"),
        (Operator, ".."),
        (Number, "2"),
        (Name.Builtin, "frozen"),
        (Comment.Single, "# note"),
        (Keyword, "hidden"),
        (Name, "h"),
        (Name.Builtin, "tanh"),
    ]


def test_every_character_in_the_gallery_is_recognised():
    for path in ROOT.glob("specs/*.net"):
        assert Text not in {kind for kind, _ in NetdslLexer().get_tokens(path.read_text("utf-8"))}, path
