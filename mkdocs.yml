site_name: fastread
site_dir: build/site
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
hooks: [docs/site_layout.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md, src]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences:
      relaxed_headers: true  # for `python notest`
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      custom_templates: docs/templates
      handlers:
        python:
          paths: [src]
          options:
            allow_inspection: false  # so the site builds without compiling the core
            docstring_style: numpy
            docstring_options: {warn_missing_types: false}
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_if_no_docstring: true
            show_overloads: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - README.md
  - Start:
      - docs/formats.md
      - docs/recipes.md
      - docs/moving.md
  - Tasks:
      - docs/reading.md
      - docs/remote.md
      - docs/images.md
      - docs/samples.md
      - docs/training.md
      - docs/tuning.md
  - Reference:
      - docs/meaning.md
      - docs/limits.md
      - docs/reference.md
      - docs/performance.md
      - CHANGELOG.md
  - Development:
      - docs/architecture.md
      - CONTRIBUTING.md
