"""Rows in time: their `sequences`, their `timeline` and its `calendar`, skipped steps (`gaps`), and `seasons`."""
