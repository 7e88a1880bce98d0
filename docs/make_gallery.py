"""Writes docs/gallery.md from specs/: `python docs/make_gallery.py`, or `make pictures`."""

import re
from pathlib import Path

import netdsl

PAGE = Path(__file__).with_name("gallery.md")
SPECS = PAGE.parents[1] / "specs"

OPENING = """# Gallery

<!-- docs/make_gallery.py writes this page from specs/ -->

Each spec is short, commented, and ends in `expect` lines that the tests check. Start from the one nearest to your task:

```sh
netdsl examples elman     # copies it here, with any data
netdsl test elman.net     # trains it, and checks its expectations
netdsl report elman.net -o elman.html
```

The applications that need a program are under [Results](results.md).
"""

LAYERED, TABLES, TIME, DYNAMICS, COMPOSED, LOCAL, MEMORIES, GROWING = TOPICS = (
    "Layered networks",
    "Real tables",
    "Time and control",
    "Reservoirs, continuous time and spikes",
    "Blocks, attention and penalties",
    "Local rules and maps",
    "Memories",
    "Growing and pruning",
)


def topic(spec: Path) -> str:
    """By what the spec does, so that a new one needs no entry anywhere."""
    network = netdsl.parse(spec.read_text("utf-8"), folder=SPECS)
    methods = {getattr(step, "method", None) for step in network.steps}
    if methods & {"cascade", "rce", "art", "grow", "prune"}:
        return GROWING
    if any(role == "visible" for _, role in network.graph.nodes(data="role")):
        return MEMORIES
    if any(layer.derivative for layer in network.layers.values()) or re.search(
        r"= (reservoir|lif)\(", network.to_spec()
    ):
        return DYNAMICS
    if "rules" not in methods and (network.uses or any(layer.is_penalty for layer in network.layers.values())):
        return COMPOSED
    if any(mark in network.to_spec() for mark in ("delay=", "@")):
        return TIME
    if methods & {"rules", "kmeans"}:
        return LOCAL
    return TABLES if any(getattr(step, "path", None) for step in network.steps) else LAYERED


def entry(spec: Path) -> str:
    summary = spec.read_text("utf-8").partition("\n")[0].removeprefix("# ")
    picture = f"![The network of {spec.name}](pictures/gallery/{spec.stem}.svg)"
    return f"### {spec.stem}\n\n{summary}\n\n{picture}\n\n[Read the spec](../specs/{spec.name})\n"


def page() -> str:
    groups: dict[str, list[Path]] = {name: [] for name in TOPICS}
    for spec in sorted(SPECS.glob("*.net")):
        groups[topic(spec)].append(spec)
    rows = [f"| {name} | {', '.join(f'[{s.stem}](#{s.stem})' for s in specs)} |\n" for name, specs in groups.items()]
    parts = [OPENING, "".join(["| topic | specs |\n|---|---|\n", *rows])]
    for name, specs in groups.items():
        parts += [f"## {name}\n", *map(entry, specs)]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
