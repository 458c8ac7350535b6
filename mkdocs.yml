site_name: brickutils
site_description: Train and debug neural networks in the style of Blocks, on PyTensor
exclude_docs: "*.py"

theme:
  name: readthedocs
  highlightjs: false

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true

validation:
  omitted_files: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false
            extensions: [docs/reference/docstrings.py]
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            show_root_heading: true
            show_root_full_path: true
            show_source: false

nav:
  - index.md
  - Start here:
      - tutorial.md
      - concepts.md
      - from-pytorch.md
  - Models:
      - bricks.md
      - convolution.md
      - sequences.md
      - normalization.md
      - transformers.md
      - probabilistic.md
      - distributions.md
      - helpers.md
  - Running:
      - fit.md
      - data.md
      - training.md
      - checkpoints.md
      - interchange.md
      - backends.md
      - distributed.md
      - performance.md
  - Looking inside:
      - diagnosis.md
      - debugging.md
      - report.md
      - printing.md
  - Old scripts:
      - compatibility.md
      - python2.md
      - theano.md
  - architecture.md
  - Reference:
      - reference/bricks.md
      - reference/algorithms.md
      - reference/data.md
      - reference/training.md
      - reference/extensions.md
      - reference/interchange.md
      - reference/debug.md
      - reference/graph.md
      - reference/helpers.md
      - reference/prob.md
      - reference/distributed.md
