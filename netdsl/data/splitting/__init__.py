"""Rows into training, validation and test parts."""
