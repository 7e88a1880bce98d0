"""Matplotlib plots of plain arrays. `netdsl.report.plots` makes those arrays from a model."""

FORMATS = ("svg", "png", "pdf")
