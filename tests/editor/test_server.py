"""The language server, as a process, through pygls's client."""

import asyncio
import json
import subprocess
import sys

import pytest
from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient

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


def test_no_other_file_is_opened(editor):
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
