site_name: netdsl
site_description: A declarative neural network engine
strict: true
use_directory_urls: false  # so that the site also opens straight from the disk
theme:
  name: readthedocs
  highlightjs: false  # Pygments knows the language, and needs no script from another host
extra_css: [site.css, highlighting.css]
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
markdown_extensions:
  - codehilite:
      guess_lang: false
  - toc:
      permalink: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - Start:
      - tutorial.md
      - studio.md
      - gallery.md
  - The language:
      - language.md
      - layers.md
      - links.md
      - formulas.md
      - time.md
      - blocks.md
  - Data:
      - data.md
      - table-files.md
      - columns.md
      - splits.md
      - scores.md
      - series.md
      - text.md
  - Training:
      - auto.md
      - training.md
      - methods.md
      - training-options.md
      - sweeps.md
  - Kinds of network:
      - classic.md
      - growth.md
      - dynamics.md
      - connectomes.md
  - Looking inside:
      - drawing.md
      - plots.md
      - explain.md
  - Interfaces:
      - commands.md
      - python.md
      - building.md
      - sklearn.md
      - editors.md
  - Saving and exchanging:
      - model-files.md
      - import.md
      - export.md
      - controllers.md
  - About:
      - results.md
      - performance.md
      - limits.md
      - architecture.md
      - contributing.md
