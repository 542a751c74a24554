site_name: pymc-npbn
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - index.md
  - tutorial.md
  - moving-in.md
  - Model: [networks.md, margins.md, copulas.md, vines.md, files.md]
  - Quantify: [fitting.md, elicitation.md, validation.md]
  - Ask: [sampling.md, updating.md, reliability.md, prediction.md, decisions.md, plots.md]
  - With PyMC: [pymc.md, bayesian.md]
  - Run: [cli.md, scaling.md]
  - Reference: [maths.md, accuracy.md, benchmarks.md, architecture.md, api.md]
