site_name: sdg-transforms
site_description: Learned, frozen augmentations for single-domain generalisation
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            heading_level: 3
            docstring_options: { warnings: false }
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Start: index.md
  - Guides:
      - segmentation.md
      - classification.md
      - audio.md
      - fitting.md
      - benchmarks.md
  - results.md
  - methods.md
  - Reference:
      - transforms.md
      - data.md
      - api.md
