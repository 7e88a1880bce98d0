"""Carts and poles in motion, as one SVG that plays in a browser with no script."""

from html import escape

import numpy as np

from examples.pendulum.plant import HALF_LENGTH, TICK, TRACK, Array

METRE = 90  # in pixels
WIDTH, LANE = 520, 125
EVERY = 2  # ticks to a frame


def film(paths: dict[str, Array]) -> str:
    """A lane for each path of states, under its caption, in real time."""
    lanes = "".join(_lane(caption, path, LANE * (n + 1) - 15) for n, (caption, path) in enumerate(paths.items()))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {LANE * len(paths)}"'
        ' font-family="Helvetica, Arial, sans-serif" font-size="13">\n'
        f'<title>Poles balanced on carts</title><rect width="100%" height="100%" fill="white"/>\n{lanes}</svg>\n'
    )


def _lane(caption: str, path: Array, ground: int) -> str:
    def motion(kind: str, values: Array) -> str:
        frames = ";".join(f"{value:.1f}" for value in values[::EVERY])
        timing = f'dur="{len(path) * TICK:g}s" repeatCount="indefinite"'
        return f'<animateTransform attributeName="transform" type="{kind}" {timing} values="{frames}"/>'

    end = TRACK * METRE + 22
    return f"""<g transform="translate({WIDTH / 2:g} {ground})">
<text x="{-end:g}" y="-85" fill="#333">{escape(caption)}</text>
<path d="M{-end:g} -4V9H{end:g}V-4M0 9v5" fill="none" stroke="#888"/>
<g class="cart">{motion("translate", path[:, 0] * METRE)}
<rect x="-22" y="-8" width="44" height="16" rx="3" fill="#0072b2"/>
<path class="pole" d="M0 0V{-2 * HALF_LENGTH * METRE:g}" stroke="#d55e00" stroke-width="5" stroke-linecap="round">
{motion("rotate", np.degrees(path[:, 2]))}</path><circle r="2" fill="white"/>
</g></g>
"""
