"""C names and functions for a table's columns: where each lies, and how its labels become units and back."""

from __future__ import annotations

import math
from collections.abc import Sequence

from netdsl.backends.c import Names, braced, c_type, indented, number, quoted
from netdsl.data.encoding.coding import RARE, Coding
from netdsl.data.encoding.interface import DataLayer
from netdsl.formats.conversions import Conversions
from netdsl.reading.cells import MISSING, Label, show

_SAME_TEXT = """\
static int same_text(const char *a, const char *b)
{
    while (*a && *a == *b) {
        a++;
        b++;
    }
    return *a == *b;
}"""


class ColumnAccessors:
    """`declarations` go in the header and `definitions` in the source, a paragraph to an item."""

    def __init__(self, conversions: Conversions, prefix: str, names: Names) -> None:
        self.encoding = encoding = conversions.encoding
        self.input_type, self.output_type = conversions.input_type, conversions.output_type
        self.prefix, self.names = prefix, names
        self.declarations: list[str] = []
        self.definitions: list[str] = []
        inputs, targets = (encoding.inputs, encoding.targets) if encoding.fitted else ([], [])
        if any(coding.is_classes for coding in inputs):
            self.definitions.append(_SAME_TEXT)
        for side, role, codings in ("in", "input", inputs), ("out", "target", targets):
            layers = encoding.interface.inputs if side == "in" else encoding.interface.outputs
            if not encoding.states(role):
                self._unit_names(side, layers)
                continue
            places = [names.fresh(f"{prefix}_{side.upper()}", coding.name) for coding in codings]
            entries = [
                f"{place} = {encoding.units(coding).start}{',' * (place != places[-1])} /* {_summary(coding)} */"
                for place, coding in zip(places, codings, strict=True)
            ]
            heading = f"/* Where each column starts in `{side}`. */"
            self.declarations.append("\n".join([heading, "enum {", *indented(entries), "};"]))
            for place, coding in zip(places, codings, strict=True):
                if coding.coding != "number":
                    (self._setter if side == "in" else self._getter)(coding, place)

    def _unit_names(self, side: str, layers: Sequence[DataLayer]) -> None:
        """With no table, the units that have names take the place of its columns."""
        entries = [
            f"{self.names.fresh(f'{self.prefix}_{side.upper()}', name)} = {place}, /* {quoted(name)} */"
            for layer, units in DataLayer.laid_out(layers)
            for place, name in enumerate(layer.names or (), units.start)
        ]
        if entries:
            self.declarations.append(
                "\n".join([f"/* Where each unit is in `{side}`. */", "enum {", *indented(entries), "};"])
            )

    def _setter(self, coding: Coding, place: str) -> None:
        name, vector = self.names.fresh(f"{self.prefix}_set", coding.name), f"{c_type(self.input_type)} *in"
        low, high, middle, nan = (
            number(value, self.input_type) for value in (*coding.levels, sum(coding.levels) / 2, math.nan)
        )
        each = f"for (int i = 0; i < {coding.size}; i++)"
        if coding.coding == "date":
            comment = "Writes a date as seconds since 1970-01-01 00:00 UTC, or NAN if it is missing."
            body = [each, f"    in[{place} + i] = seconds;"]
            return self._function(comment, f"void {name}({vector}, double seconds)", body)
        if coding.coding == "binary":
            comment = f"Writes a whole number, or NAN if it is missing. Returns 0 if it is not of {coding.bits} bits."
            bit = f"((uint64_t)value >> ({coding.bits - 1} - i)) & 1"
            body = [
                f"const int fits = value >= 0 && value < {2.0**coding.bits} && value == floor(value);",
                each,
                f"    in[{place} + i] = !fits ? {nan} : {bit} ? {high} : {low};",
                "return fits || isnan(value);",
            ]
            return self._function(comment, f"int {name}({vector}, double value)", body)
        labels, count = self._labels(coding, "IN", coding.rare), len(coding.categories)
        known = count + len(coding.rare)
        gaps = (f"same_text(label, {quoted(word)})" for word in (MISSING, "NA", *sorted(self.encoding.missing)))
        body = [
            f"const int missing = !label || !*label || {' || '.join(gaps)};",
            "int found = 0;",
            f"while (!missing && found < {known} && !same_text(label, {labels}[found]))",
            "    found++;",
        ]
        unit = "found"
        if RARE in coding.categories:
            body.append(f"const int {(unit := 'unit')} = found < {count} ? found : {coding.categories.index(RARE)};")
        if coding.coding == "index":
            body.append(f"in[{place}] = missing ? {nan} : ({c_type(self.input_type)})({unit} < {count} ? {unit} : -1);")
        elif coding.coding == "flag":
            body.append(f"in[{place}] = missing ? {nan} : {unit} == 0 ? {low} : {unit} == 1 ? {high} : {middle};")
        else:
            body += [each, f"    in[{place} + i] = missing ? {nan} : i == {unit} ? {high} : {low};"]
        comment = "Writes a label, or NULL for a missing cell. Returns 0 for one that training never saw."
        return self._function(comment, f"int {name}({vector}, const char *label)", [*body, f"return found < {known};"])

    def _getter(self, coding: Coding, place: str) -> None:
        name = self.names.fresh(f"{self.prefix}_get", coding.name)
        middle = number(sum(coding.levels) / 2, self.output_type)
        if coding.is_classes:
            labels = self._labels(coding, "OUT")
            comment, signature = "The predicted label, or NULL if there is no answer.", "const char *"
            body = [f"const int best = out[{place}] >= {middle};"]
            if coding.coding == "one_hot":
                body = ["int best = 0;", f"for (int i = 1; i < {coding.size}; i++)"]
                body += [f"    if (out[{place} + i] > out[{place} + best])", "        best = i;"]
            if words := self.encoding.abstentions(coding):
                body += ["int claims = 0;", f"for (int i = 0; i < {coding.size}; i++)"]
                body += [f"    claims += out[{place} + i] > 0;", "if (claims != 1)"]
                body.append(f"    return claims == 0 ? {quoted(words[0])} : {quoted(words[1])};")
            body.append(f"return isnan(out[{place}]) ? NULL : {labels}[best];")
        else:
            comment, signature = "The predicted whole number, or NAN if there is no answer.", "double "
            body = [
                "double value = 0;",
                f"for (int i = 0; i < {coding.bits}; i++)",
                f"    value = 2 * value + (out[{place} + i] > {middle});",
                f"return isnan(out[{place}]) ? (double)NAN : value;",
            ]
        self._function(comment, f"{signature}{name}(const {c_type(self.output_type)} *out)", body)

    def _labels(self, coding: Coding, side: str, pooled: Sequence[Label] = ()) -> str:
        """Declares the labels of a column's units, followed by any that share the unit of rare categories."""
        name = self.names.fresh(f"{self.prefix}_{side}_LABELS", coding.name)
        texts = [quoted(show(label)) for label in (*coding.categories, *pooled)]
        declaration = f"const char *const {name}[{len(texts)}]"
        self.declarations.append(f"extern {declaration};")
        self.definitions.append(f"{declaration} = " + "\n".join(braced(texts, (len(texts),))) + ";")
        return name

    def _function(self, comment: str, signature: str, body: list[str]) -> None:
        self.declarations.append(f"/* {comment} */\n{signature};")
        self.definitions.append("\n".join([signature, "{", *indented(body), "}"]))


def _summary(coding: Coding) -> str:
    shown = ", ".join(quoted(show(label)) for label in coding.categories[:6]) + ", ..." * (len(coding.categories) > 6)
    kinds = {
        "number": "a number",
        "one_hot": f"one value for each of {shown}",
        "index": f"one value, the label's place among {shown}",
        "flag": f"one value, low or high for {shown}",
        "date": f"a date, as seconds since 1970 in each of {coding.size} values",
        "binary": f"{coding.bits} bits, the highest first",
    }
    return f"{quoted(coding.name)}: {kinds[coding.coding]}" + f", {coding.ahead} ahead" * bool(coding.ahead)
