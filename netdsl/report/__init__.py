"""Accounts of a model for people to read: its diagram, its plots, a page about it, and a worked step."""
