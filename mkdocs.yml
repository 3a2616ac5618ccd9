site_name: hornbeam
site_dir: target/site
exclude_docs: "*.py*"
strict: true
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

theme:
  name: readthedocs
  highlightjs: false

markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            # Estimators assemble their docstrings when they are imported.
            force_inspection: true
            extensions: [docs/api/defaults.py]
            docstring_style: numpy
            docstring_options: { warnings: false }
            docstring_section_style: list
            inherited_members: true
            filters: ["!^_", "!_request$", "!^get_metadata_routing$", "!^[gs]et_params$"]
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - README.md
  - Guides:
      - guides/first-model.md
      - guides/forecasting.md
      - guides/risk-scoring.md
      - guides/text.md
      - guides/time-to-event.md
      - guides/large-data.md
      - guides/deployment.md
      - guides/from-xgboost.md
  - Reference:
      - reference/input.md
      - reference/self-tuning.md
      - reference/booster.md
      - reference/losses.md
      - reference/metrics.md
      - reference/intervals.md
      - reference/survival.md
      - reference/trees.md
      - reference/forests.md
      - reference/classic-boosting.md
      - reference/linear-models.md
      - reference/textbook-settings.md
      - reference/comparing.md
      - reference/report.md
      - reference/explaining.md
      - reference/beyond-memory.md
      - reference/serving.md
      - reference/import-export.md
      - reference/xgboost.md
      - reference/other-tools.md
      - reference/limits.md
      - API:
          - api/boosters.md
          - api/trees.md
          - api/forests.md
          - api/classic-boosting.md
          - api/linear-models.md
          - api/functions.md
  - Internals:
      - internals/accuracy.md
      - internals/performance.md
      - internals/architecture.md
      - internals/model-file.md
      - internals/shard-format.md
