"""Phrases that messages, summaries and diagrams share."""


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """A number with its noun, such as `1 row`, `1,200 rows` or `3 classes`. Give `plural` if it is irregular."""
    regular = noun + ("es" if noun.endswith("s") else "s")
    return f"{count:,} {noun if count == 1 else plural or regular}"
