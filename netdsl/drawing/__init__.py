"""Diagrams of networks, and plots of plain arrays.

Nothing here reads data or runs a model: `netdsl.report` does that, and hands over the names and numbers to show.
"""
