# `make docs` builds this into site/. The site fetches nothing, and opens straight from the disk.
site_name: offpac
site_description: Off-policy actor-critic learning on finite MDPs, with exact ground truth
strict: true
use_directory_urls: false
exclude_docs: "*.py\n__pycache__/"
hooks: [docs/command_reference.py]

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]
extra_css: [style.css]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

# There is no search plugin: from the disk, Material's needs a script from the network.
plugins:
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            # A part's parameters are annotated attributes, so no signature names them.
            docstring_options: {warn_unknown_params: false}
            heading_level: 3
            members_order: source
            filters: ["!^_"]
            separate_signature: true
            show_signature_annotations: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Start:
      - What offpac is: index.md
      - From a table or a log to a policy: tutorial.md
      - From a new rule to a figure: research.md
  - How-to:
      - Load a model: models.md
      - Use Gymnasium: gymnasium.md
      - Score a learner from elsewhere: outside.md
      - Solve a model exactly: exact.md
      - Train an agent: training.md
      - Use features and traces: features.md
      - Read a log: logs.md
      - Get advice from a log: advice.md
      - Sweep and compare: sweeps.md
      - Read the results: results.md
      - Write your own rule: own-rule.md
      - Write a whole algorithm: agents.md
      - Networks: networks.md
  - Background:
      - The paper's idea: idea.md
      - The theory: theory.md
      - No tuning: auto.md
      - Studies:
          - Figures 2 and 3: studies/chain.md
          - Tracking: studies/tracking.md
          - Optimality: studies/optimality.md
          - The mismatch: studies/mismatch.md
          - Long runs: studies/long-run.md
          - Collision: studies/collision.md
          - Features: studies/features.md
          - Networks: studies/networks.md
          - Safe advice: studies/safety.md
  - Reference:
      - Algorithms and settings: algorithms.md
      - Python API: api.md
      - Parts: parts.md
      - Commands: commands.md
      - The paper in the code: paper.md
      - Benchmarks: benchmarks.md
      - Architecture: architecture.md
