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
  - Guide:
      - Photos and digits: choosing.md
      - Scans and segmentation: segmentation.md
      - nnU-Net: nnunet.md
      - Cropping at the subject: cropping.md
      - Audio: audio.md
      - Let your data choose: tuning.md
      - Other libraries: integrations.md
      - Your data: data.md
      - Fit your own: fitting.md
      - The papers in your own loop: papers.md
      - Compare on your domains: benchmarks.md
      - Gallery: gallery.md
  - Evidence:
      - scoreboard.md
      - results.md
      - speed.md
      - methods.md
  - Reference:
      - transforms.md
      - checkpoints.md
      - api.md
      - signatures.md
      - extending.md
