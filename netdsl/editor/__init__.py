"""Help with writing specs: the language server, highlighting, and the manual's reference tables."""
