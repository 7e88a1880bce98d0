"""One spec under different settings, as sweeps and scikit-learn's searches try it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from netdsl import formats
from netdsl.access import Allowed
from netdsl.design.survey import SETTINGS
from netdsl.errors import SpecError, suggest
from netdsl.graph import Network, parse
from netdsl.graph.patterns import option_tables
from netdsl.model import overrides
from netdsl.syntax.options import OPTIONS

OPTION_NAMES = ("method", *OPTIONS["train"], *OPTIONS["data"])
_SHORTHAND = r"\s*(\d+|_)(\s*-\s*[\w()*+/ ]+)+(:.*)?"


def configured(spec: Any, values: Mapping[str, Any], source: Any = None, allow: Allowed = ()) -> Network:
    """The network whose statements have these values, each that of a `let` or else of an option.

    `spec` is a spec's text, a shorthand, a file or a Network. `source` is a table in place of its data.
    """
    declared = _lets(spec, values, allow)
    options = {name: value for name, value in values.items() if name not in declared}
    for name in options:
        if name not in OPTION_NAMES:
            remedy = suggest(name, [*declared, *OPTION_NAMES])
            if any(name in option_tables()[part] for part in ("shorthand", "layer", "link")):
                remedy = f"it belongs to the network, so write `{name}=choice` there and set the `let` named `choice`"
            raise SpecError(f"`{name}` is neither a `let` nor an option of `train` or `data`", help=remedy)
    network = _opened(spec, {name: value for name, value in values.items() if name in declared}, allow)
    for_data, asked = overrides.sort_options(network, options.pop("method", None), options)
    network.steps = overrides.with_data(network.steps, source, for_data)
    if not network.is_auto or asked.method or asked.options:
        network.steps = overrides.with_training(network.steps, asked)
    return network


def _lets(spec: Any, values: Mapping[str, Any], allow: Allowed) -> list[str]:
    """A shorthand such as `_-width-_: hidden=shape` declares its sizes' names, and any of `values` that it uses."""
    if spec == "auto" and not os.path.isfile(spec):
        return list(SETTINGS)
    if not _is_shorthand(spec):
        return [] if isinstance(spec, Network) else list(_opened(spec, {}, allow).scope.lets)
    sizes, options = (re.findall(r"\b[A-Za-z]\w*\b(?!\s*[(=])", part) for part in spec.partition(":")[::2])
    return [*sizes, *(name for name in options if name in values)]


def _is_shorthand(spec: Any) -> bool:
    return isinstance(spec, str) and bool(re.fullmatch(_SHORTHAND, spec)) and not os.path.isfile(spec)


def _opened(spec: Any, values: dict[str, Any], allow: Allowed) -> Network:
    if isinstance(spec, Network):
        return spec.copy()
    if _is_shorthand(spec):
        if missing := [name for name in _lets(spec, values, allow) if name not in values]:
            raise SpecError(f"`{missing[0]}` in `{spec}` has no value", help="set it, or write a number in its place")
        declarations = "".join(f"\nlet {name} = 1" for name in values)
        return parse(f"network net = {spec}{declarations}", "<shorthand>", values)
    if not isinstance(spec, str | os.PathLike):
        raise SpecError(f"a {type(spec).__name__} is not a spec", help="give its text, its file, or a shorthand")
    if isinstance(spec, str) and re.search(r"(?m)^\s*network\s.*[={]|\n", spec):
        return parse(spec, set=values)
    return formats.read(spec, values, allow=allow).weighted()
