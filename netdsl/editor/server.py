"""The language server: `Document`'s answers, in the terms of the Language Server Protocol."""

from __future__ import annotations

import gc
import re
import sys
from pathlib import Path

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.uris import from_fs_path, to_fs_path

from netdsl.editor import glossary
from netdsl.editor.document import Document
from netdsl.errors import Error, Span
from netdsl.syntax.formatter import format_spec
from netdsl.version import __version__

_KINDS = {
    "keyword": lsp.CompletionItemKind.Keyword,
    "option": lsp.CompletionItemKind.Property,
    "function": lsp.CompletionItemKind.Function,
    "name": lsp.CompletionItemKind.Variable,
    "value": lsp.CompletionItemKind.EnumMember,
}
_WARM_UP = "let n = 2\nnetwork a {\n input x[n]\n output y: tanh\n x -> y: weights=[1, 2]\n}\ntrain: rate=0.1"

# Whole texts, since a spec is short and each version is read afresh.
server = LanguageServer("netdsl", __version__, lsp.TextDocumentSyncKind.Full)
documents: dict[str, Document] = {}
_ending: set[str] = set()  # which of `shutdown` and `exit` the editor has sent


def serve() -> int:
    """Serve until the editor is done. The protocol asks for an exit status of 1 after `exit` without `shutdown`."""
    # Load now what the first keystroke would otherwise wait for, and keep it out of the collector's way.
    Document(_WARM_UP)
    for kind in ("activation", "rule", "loss"):
        glossary.formulas(kind)
    gc.freeze()
    # pygls closes the stream that it is given, and the command line still needs its own.
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        server.start_io(stdout=output)
    return int(_ending == {lsp.EXIT})


@server.feature(lsp.SHUTDOWN)
def note_shutdown(_: None) -> None:
    _ending.add(lsp.SHUTDOWN)


@server.feature(lsp.EXIT)
def note_exit(_: None) -> None:
    _ending.add(lsp.EXIT)


@server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
@server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
def diagnose(params: lsp.DidOpenTextDocumentParams | lsp.DidChangeTextDocumentParams) -> None:
    _check(params.text_document.uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_SAVE)
def diagnose_users(params: lsp.DidSaveTextDocumentParams) -> None:
    """Used files are read from the disk, so saving one may mend or break the others."""
    for uri, document in list(documents.items()):
        if uri != params.text_document.uri and document.network.included:
            _check(uri)


def _check(uri: str) -> None:
    text, path = server.workspace.get_text_document(uri), to_fs_path(uri) if uri.startswith("file:") else None
    document = documents[uri] = Document(text.source, documents.get(uri), Path(path).parent if path else None)
    diagnostics = [_diagnostic(uri, document, fault) for fault in document.faults]
    server.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, diagnostics, text.version))


def _diagnostic(uri: str, document: Document, fault: Error) -> lsp.Diagnostic:
    """A mistake in a block or in another file is marked where it is used, and leads to the places inside."""
    span, inner = fault.span or Span(document.file, 1), list[lsp.DiagnosticRelatedInformation]()
    while span.used_at:
        note = "used here" if inner else fault.message
        inner.append(lsp.DiagnosticRelatedInformation(_location(uri, document, span), note))
        span = span.used_at
    message = fault.message + (f"\nhelp: {fault.help}" if fault.help else "")
    severity = lsp.DiagnosticSeverity.Error
    return lsp.Diagnostic(_range(document, span), message, severity, source="netdsl", related_information=inner or None)


@server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
def forget(params: lsp.DidCloseTextDocumentParams) -> None:
    documents.pop(params.text_document.uri, None)
    server.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(params.text_document.uri, []))


@server.feature(lsp.TEXT_DOCUMENT_COMPLETION, lsp.CompletionOptions(trigger_characters=[":", ",", "=", "(", ">", "."]))
def complete(params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
    document, line, column = _place(params)
    typed = re.split(r"[^\w.]", document.line(line)[:column])[-1]
    owner = typed.rpartition(".")[0] + "." * ("." in typed)  # editors take `test.acc` for two words
    return [
        lsp.CompletionItem(
            word.text.removeprefix(owner),
            kind=_KINDS[word.sort],
            detail=word.form or None,
            documentation=word.help or None,
            insert_text=word.text.removeprefix(owner) + word.suffix if word.suffix else None,
        )
        for word in document.completions(line, column)
        if word.text.startswith(owner)
    ]


@server.feature(lsp.TEXT_DOCUMENT_HOVER)
def hover(params: lsp.HoverParams) -> lsp.Hover | None:
    document, line, column = _place(params)
    if not (word := document.hover(line, column)) or not word.form:
        return None
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", word.form))])  # so that names stay text
    return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.Markdown, f"{fence}netdsl\n{word.form}\n{fence}\n{word.help}"))


@server.feature(lsp.TEXT_DOCUMENT_DEFINITION)
def definition(params: lsp.DefinitionParams) -> lsp.Location | None:
    document, line, column = _place(params)
    span = document.definition(line, column)
    return _location(params.text_document.uri, document, span) if span else None


@server.feature(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
def outline(params: lsp.DocumentSymbolParams) -> list[lsp.DocumentSymbol]:
    document = _document(params.text_document)
    places = ((word, _range(document, span)) for word, span in document.outline.items() if word.strip())
    return [lsp.DocumentSymbol(word, lsp.SymbolKind.Variable, place, place) for word, place in places]


@server.feature(lsp.TEXT_DOCUMENT_FORMATTING)
def formatting(params: lsp.DocumentFormattingParams) -> list[lsp.TextEdit]:
    document = _document(params.text_document)
    try:
        tidy = format_spec(document.text)
    except Error:  # the diagnostics already say why
        return []
    end = _position(document.lines[-1], len(document.lines) - 1, len(document.lines[-1]))
    return [lsp.TextEdit(lsp.Range(lsp.Position(0, 0), end), tidy)] if tidy != document.text else []


def _document(identifier: lsp.TextDocumentIdentifier) -> Document:
    return documents.get(identifier.uri) or Document("")


def _place(params: lsp.CompletionParams | lsp.HoverParams | lsp.DefinitionParams) -> tuple[Document, int, int]:
    """Editors count columns in UTF-16 or UTF-8 units, and documents in characters."""
    document, line = _document(params.text_document), params.position.line
    within = lsp.Position(0, params.position.character)
    return (
        document,
        line,
        server.workspace.position_codec.position_from_client_units([document.line(line) + "\n"], within).character,
    )


def _position(text: str, line: int, column: int) -> lsp.Position:
    return lsp.Position(line, server.workspace.position_codec.client_num_units(text[:column]))


def _location(uri: str, document: Document, span: Span) -> lsp.Location:
    return lsp.Location(uri if span.file == document.file else from_fs_path(span.file) or uri, _range(document, span))


def _range(document: Document, span: Span) -> lsp.Range:
    text = document.line(span.line - 1) if span.file == document.file else span.text
    start, end = (span.column - 1, span.column - 1 + span.length) if span.column else (0, len(text))
    return lsp.Range(_position(text, span.line - 1, start), _position(text, span.line - 1, end))
