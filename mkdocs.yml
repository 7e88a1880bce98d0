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
  - Describe and train:
      - language.md
      - blocks.md
      - connectomes.md
      - dynamics.md
      - auto.md
      - data.md
      - training.md
      - classic.md
      - growth.md
      - sweeps.md
  - Look inside:
      - drawing.md
      - explain.md
  - Use:
      - commands.md
      - python.md
      - sklearn.md
      - import.md
      - export.md
      - controllers.md
      - model-files.md
      - editors.md
  - About:
      - results.md
      - performance.md
      - limits.md
      - architecture.md
