"""Reads back what a picture shows, from its SVG or from the geometry in its DOT."""

import re
from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np
import pygraphviz

import netdsl

SVG = "{http://www.w3.org/2000/svg}"


def network(body):
    """A network from its statements, with `;` between them."""
    return netdsl.parse("network n {\n" + body.replace(";", "\n") + "\n}")


def texts(picture):
    return [element.text for element in ElementTree.fromstring(picture.svg()).iter(f"{SVG}text")]


def tips(picture):
    return [element.text for element in ElementTree.fromstring(picture.svg()).iter(f"{SVG}title")]


@dataclass
class Shape:
    name: str
    centre: complex
    size: complex
    round: bool

    def holds(self, points, margin=1.0):
        apart = points - self.centre
        if self.round:
            return abs(apart) < self.size.real / 2 - margin
        return (abs(apart.real) < self.size.real / 2 - margin) & (abs(apart.imag) < self.size.imag / 2 - margin)


@dataclass
class Curve:
    name: str
    points: np.ndarray
    look: dict


def geometry(picture):
    """The units or layers by name, and the curves, of a picture drawn with tooltips. Up is positive."""
    graph = pygraphviz.AGraph(string=picture.placed)
    shapes = {}
    for node in graph.nodes():
        if node.attr["class"] == "unit":
            name = node.attr["tooltip"].split("&#10;")[0]
            name += "′" * sum(each.rstrip("′") == name for each in shapes)  # an unrolled layer has several boxes
            size = 72 * complex(float(node.attr["width"]), float(node.attr["height"]))
            shapes[name] = Shape(name, _point(node.attr["pos"]), size, size.real < 30)
    curves = []
    t = np.linspace(0, 1, 30)[:, None]
    for edge in graph.edges():
        knots = np.array([_point(word) for word in edge.attr["pos"].split() if not re.match("[se],", word)])
        a, b, c, d = knots[:-1:3], knots[1::3], knots[2::3], knots[3::3]
        points = (1 - t) ** 3 * a + 3 * t * (1 - t) ** 2 * b + 3 * t**2 * (1 - t) * c + t**3 * d
        curves.append(Curve((edge.attr.get("tooltip") or "").split("&#10;")[0], points.ravel(), dict(edge.attr)))
    return shapes, curves


def looks(net, **options):
    """Each unit-to-unit link's attributes, by its ends."""
    return {curve.name: curve.look for curve in geometry(net.draw(view="units", tooltips=True, **options))[1]}


def _point(text):
    return complex(*map(float, text.split(",")))
