"""The language server, as a process, through pygls's client."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest
from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient
from pygls.uris import to_fs_path

URI = "file:///nowhere/a.net"
HERE = lsp.TextDocumentIdentifier(URI)
SPEC = """\
let width = 8
rule fading(speed=1) = speed * post * pre
network n {
  input  "😀"[6, 2], x[2]
  hidden middle[_, width]: tanh
  output y
  "😀" -> middle: window(3), name=enc
  {middle, x} -> y: weights=0
}
"""


class Editor:
    def __init__(self):
        self.loop, self.client, self.version = asyncio.new_event_loop(), LanguageClient("test", "1"), 0
        self.published = asyncio.Queue()
        self.client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: self.published.put_nowait(params))

    def ask(self, request):
        async def ask():
            return await asyncio.wait_for(request(), 60)

        return self.loop.run_until_complete(ask())

    def notify(self, method, params):
        """Send a change, and give the diagnostics that answer it."""

        def send():
            method(params)
            return self.published.get()

        return self.ask(send).diagnostics

    def type(self, text):
        self.version += 1
        changes = [lsp.TextDocumentContentChangeWholeDocument(text)]
        identifier = lsp.VersionedTextDocumentIdentifier(self.version, URI)
        return self.notify(self.client.text_document_did_change, lsp.DidChangeTextDocumentParams(identifier, changes))

    def at(self, marked):
        """Type the text, and give the place of its `|` in UTF-16 units."""
        self.type(marked.replace("|", ""))
        *above, line = marked.partition("|")[0].split("\n")
        return {"text_document": HERE, "position": lsp.Position(len(above), len(line.encode("utf-16-le")) // 2)}


@pytest.fixture(scope="module")
def editor():
    editor = Editor()
    client = editor.client
    editor.ask(lambda: client.start_io(sys.executable, "-m", "netdsl", "lsp"))
    editor.ask(lambda: client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities())))
    opened = lsp.DidOpenTextDocumentParams(lsp.TextDocumentItem(URI, "netdsl", 0, SPEC))
    assert not editor.notify(client.text_document_did_open, opened)
    yield editor

    async def stop():
        await client.shutdown_async(None)
        client.exit(None)
        await client.stop()

    editor.ask(stop)
    editor.loop.close()


def test_diagnostics_follow_the_typing(editor):
    wrong = SPEC.replace('" -> middle', '" -> mdidle').replace("middle[_", "middle[4") + "expect paramters == 3"
    first, second = editor.type(wrong)
    assert first.range == lsp.Range(lsp.Position(6, 10), lsp.Position(6, 16))
    assert "did you mean `middle`?" in first.message and "`parameters`" in second.message
    assert not editor.type(SPEC)


def test_neither_weights_nor_data_are_opened(editor):
    assert not editor.type(SPEC.replace("weights=0", 'weights="missing.npy"') + 'data "missing.csv"')


@pytest.mark.parametrize(
    ("typed", "offered", "withheld"),
    [
        ("|", {"hidden", "train", "middle"}, {"tanh"}),
        ("x -> mi|", {"middle", "y"}, {"hidden"}),
        ("x -> y: frozen, |", {"delay", "window", "tie"}, {"frozen", "bias"}),
        ("x[0:1] -> y: weights=[1, 2],\n  |", {"delay"}, {"weights", "hidden"}),
        ("x -> y: window(3, |", {"stride", "pad"}, {"delay"}),
        ("x -> y: window(3, pad=|", {"same"}, {"stride"}),
        ("x -> y: rule=|", {"fading", "hebb"}, {"tanh"}),
        ("x -> y: rule=fading(|", {"speed", "decay"}, {"hebb"}),
        ("x -> y: tie=|", {"enc"}, {"delay"}),
        ("hidden h[3]: |", {"tanh", "bias"}, {"delay", "hebb"}),
        ("hidden h[|", {"width"}, {"middle"}),
        ("hidden f = 2 * |", {"middle", "exp"}, {"bias"}),
        ("set enc: |", {"weights"}, {"bias"}),
        ("train |", {"adam", "rprop"}, {"rate"}),
        ("train adam: |", {"rate", "epochs"}, {"vigilance"}),
        ("train rules: lattice=|", {"hex"}, {"rate"}),
        ("expect test.|", {"accuracy"}, {"parameters"}),
        ("# x -> |", set(), {"middle"}),
    ],
)
def test_completion(editor, typed, offered, withheld):
    editor.type(SPEC)
    place = editor.at(SPEC + typed)
    items = editor.ask(lambda: editor.client.text_document_completion_async(lsp.CompletionParams(**place)))
    labels = {item.label for item in items}
    assert offered <= labels and not withheld & labels


@pytest.mark.parametrize(
    ("marked", "shown"),
    [
        ("-> mid|dle", "hidden middle[4, 8]: tanh\n```\n32 units; 56 parameters"),
        ('" -|> middle', "[6, 2] to [4, 8]: 48 weights of shape [8, 3, 2]"),
        ("net|work", "4 layers, 3 links, 91 parameters"),
        ("_, wi|dth", "let width = 8"),
        ("wei|ghts", "y = W x"),
        ("ta|nh", "hyperbolic"),
        ("* p|re", "source unit"),
    ],
)
def test_hover(editor, marked, shown):
    place = editor.at(SPEC.replace(marked.replace("|", ""), marked))
    assert shown in editor.ask(lambda: editor.client.text_document_hover_async(lsp.HoverParams(**place))).contents.value


def test_go_to_definition_and_the_outline(editor):
    place = editor.at(SPEC.replace("x}", "x|}"))
    found = editor.ask(lambda: editor.client.text_document_definition_async(lsp.DefinitionParams(**place)))
    assert found.range.start == lsp.Position(3, 21)
    symbols = editor.ask(lambda: editor.client.text_document_document_symbol_async(lsp.DocumentSymbolParams(HERE)))
    assert {symbol.name for symbol in symbols} == {"😀", "x", "middle", "y", "enc", "width", "fading"}


CELLS = "let hidden_here = 1\nblock dense(x, size=4) -> h {\n  hidden h[size]: tanh\n  x -> h\n}\n"
BLOCKS = """\
use "cells.net"
block twice(x, width) -> second {
  let half = width / 2
  hidden first = dense(x, half)
  hidden second[width]
  {x, first} -> second
  first -> second: delay=1, name=into
}
input  u[3]
hidden a = twice(u, 8)
hidden b = lstm(a, 2): repeat=2
output y
{a.first, b.0.c} -> y
"""


@pytest.fixture
def beside_cells(editor, tmp_path):
    """Opens a spec in a folder that has `cells.net`, and gives its diagnostics and the place of its `|`."""
    (folder := tmp_path / "my specs").mkdir()
    (folder / "cells.net").write_text(CELLS)
    uri = (folder / "a.net").as_uri()

    def opened(marked):
        item = lsp.TextDocumentItem(uri, "netdsl", 0, marked.replace("|", ""))
        found = editor.notify(editor.client.text_document_did_open, lsp.DidOpenTextDocumentParams(item))
        *above, line = marked.partition("|")[0].split("\n")
        return found, {
            "text_document": lsp.TextDocumentIdentifier(uri),
            "position": lsp.Position(len(above), len(line)),
        }

    yield opened
    editor.notify(
        editor.client.text_document_did_close, lsp.DidCloseTextDocumentParams(lsp.TextDocumentIdentifier(uri))
    )


@pytest.mark.parametrize(
    ("before", "typed", "offered", "withheld"),
    [
        ("output y", "hidden c = |", {"dense", "twice", "gru", "a"}, {"a.first", "hidden_here"}),
        ("output y", "hidden c = dense(a, |", {"size", "b"}, {"width"}),
        ("output y", "hidden c = gru(a, 2): |", {"repeat", "reverse", "dropout"}, {"tanh", "delay"}),
        ("output y", "u -> b.1.|", {"f", "c", "h"}, {"first", "u"}),
        ("output y", "u -> b.|", {"0", "1"}, {"0.f"}),
        ("output y", "set a.|", {"first", "second", "into"}, {"#0"}),
        ("output y", "penalty 2 * |", {"a", "mean"}, {"gru"}),
        ("  {x, f", "  |", {"hidden", "x", "first"}, {"train", "u", "output"}),
        ("  {x, f", "  x -> first.|", {"h"}, {"second"}),
        ("  {x, f", "  hidden third[|", {"width", "half"}, {"u"}),
        ("  {x, f", "  hidden third = |", {"second", "dense"}, {"twice", "u"}),
    ],
)
def test_completion_of_blocks(editor, beside_cells, before, typed, offered, withheld):
    beside_cells(BLOCKS)
    _, place = beside_cells(BLOCKS.replace(before, f"{typed}\n{before}"))
    items = editor.ask(lambda: editor.client.text_document_completion_async(lsp.CompletionParams(**place)))
    labels = {item.label for item in items}
    assert offered <= labels and not withheld & labels


@pytest.mark.parametrize(
    ("marked", "shown", "file", "declared"),
    [
        ("den|se(", "block dense(x, size=4) -> h", "cells.net", "block dense"),
        ("ls|tm(", "Long short-term memory", "recurrent.net", "block lstm"),
        ("b.0.|c", "hidden b.0.c[2]", "recurrent.net", "hidden c["),
        ("|b.0.c", "= lstm(a, 2): repeat=2\n```\n12 layers; 128 parameters", "a.net", "hidden b ="),
        ("a.fi|rst", "a.first[4] = dense(", "a.net", "hidden first"),
        ("x, ha|lf", "let half = width / 2", "a.net", "let half"),
        ("[wi|dth", "a parameter of `twice`", "a.net", "block twice"),
        ("cel|ls", None, "cells.net", "let hidden_here"),
    ],
)
def test_hover_and_definitions_of_blocks(editor, beside_cells, marked, shown, file, declared):
    faults, place = beside_cells(BLOCKS.replace(marked.replace("|", ""), marked))
    assert not faults
    hover = editor.ask(lambda: editor.client.text_document_hover_async(lsp.HoverParams(**place)))
    assert shown in hover.contents.value if shown else hover is None
    found = editor.ask(lambda: editor.client.text_document_definition_async(lsp.DefinitionParams(**place)))
    path = Path(to_fs_path(found.uri))
    text = BLOCKS if file == "a.net" else path.read_text()
    assert path.name == file and declared in text.splitlines()[found.range.start.line]


def test_a_mistake_in_a_block_is_marked_where_it_is_used(beside_cells):
    (fault,), _ = beside_cells(BLOCKS.replace("twice(u, 8)", "twice(u, 7)"))
    places = [(Path(each.location.uri).name, each.location.range.start.line) for each in fault.related_information]
    assert fault.range.start.line == 9 and places == [("cells.net", 2), ("a.net", 3)]


def test_saving_a_used_file_checks_its_users_again(editor, beside_cells, tmp_path):
    assert not beside_cells(BLOCKS)[0]
    (path := tmp_path / "my specs" / "cells.net").write_text(CELLS.replace("x -> h", "z -> h"))
    saved = lsp.DidSaveTextDocumentParams(lsp.TextDocumentIdentifier(path.as_uri()))
    assert "`z`" in editor.notify(editor.client.text_document_did_save, saved)[0].message


def test_a_file_outside_the_folder_is_not_used(beside_cells, tmp_path):
    (tmp_path / "cells.net").write_text(CELLS)
    (fault,), _ = beside_cells(BLOCKS.replace("cells.net", "../cells.net"))
    assert "outside the spec's own folder" in fault.message


def test_a_file_of_blocks_alone_is_sound_and_keeps_its_lines_after_an_edit(editor):
    assert not editor.type(CELLS)
    both = CELLS + "input x\n  hidden h[3]\n  x -> h\noutput y = dense(h)\n"
    assert not editor.type(both) and not editor.type(both + "expect weights(h, y) == 0\n")
    symbols = editor.ask(lambda: editor.client.text_document_document_symbol_async(lsp.DocumentSymbolParams(HERE)))
    assert {symbol.name for symbol in symbols} == {"hidden_here", "dense", "x", "h", "y"}


def test_formatting(editor):
    params = lsp.DocumentFormattingParams(HERE, lsp.FormattingOptions(2, True))
    editor.type(SPEC.replace(" -> ", "->"))
    (edit,) = editor.ask(lambda: editor.client.text_document_formatting_async(params))
    assert (edit.new_text, edit.range.end) == (SPEC, lsp.Position(9, 0))
    editor.type("x ->")
    assert not editor.ask(lambda: editor.client.text_document_formatting_async(params))


@pytest.mark.parametrize(("methods", "status"), [(["shutdown", "exit"], 0), (["exit"], 1), ([], 0)])
def test_the_exit_status_follows_the_protocol(methods, status):
    messages = [{"id": 0, "method": "initialize", "params": {"capabilities": {}}}]
    messages += [{"method": method} | ({"id": 1} if method == "shutdown" else {}) for method in methods]
    bodies = [json.dumps({"jsonrpc": "2.0"} | message) for message in messages]
    sent = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies).encode()
    server = subprocess.run([sys.executable, "-m", "netdsl", "lsp"], input=sent, capture_output=True, timeout=60)
    assert (server.returncode, server.stderr) == (status, b"")
