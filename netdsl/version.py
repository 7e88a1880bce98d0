"""The version stands alone, so that the lowest parts can read it without importing the whole package."""

__version__ = "0.1.0"
