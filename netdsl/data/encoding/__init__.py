"""Columns into units, and units back into columns."""
