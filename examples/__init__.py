"""Applications, written as a user would write them. `python -m examples.results` runs them all.

An application is a module named in `APPLICATIONS`. Its docstring is its section of `docs/results.md`, a title and then
Markdown, and its function `results(setting)` gives the rows of that section's table.
"""

# In the order of the page.
APPLICATIONS = (
    "pendulum",
    "characters",
    "digits",
    "nettalk",
    "speech",
    "nose",
    "sonar",
    "series",
    "reservoirs",
    "larva",
    "yinyang",
    "occupancy",
    "proben1",
)
