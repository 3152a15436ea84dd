site_name: cb-gym
site_description: Contextual bandits as Gymnasium environments, with compiled agents and a fair runner
extra_css: [site/style.css]

# docs/site/build.py adds index.md, changelog.md, examples/ and reference/, and runs Zensical on this.
nav:
  - Home: index.md
  - Guides:
      - guides/learn-the-lecture.md
      - guides/compare-agents.md
      - guides/make-an-env.md
      - guides/analyse-a-trial.md
      - guides/route-under-a-budget.md
      - guides/go-live.md
  - concepts.md
  - Problems:
      - environments.md
      - data.md
      - text.md
      - sparse.md
      - candidates.md
      - slates.md
      - continuous.md
      - budgets.md
  - Agents:
      - agents.md
      - auto.md
      - theory.md
      - rl.md
      - saving.md
  - Comparing:
      - experiments.md
      - suites.md
      - reports.md
      - speed.md
  - Logs and live use:
      - logged-data.md
      - live.md
  - extending.md
  - equivalents.md
  - architecture.md
  - changelog.md
  - Examples: examples/index.md
  - Reference:
      - reference.md

theme:
  font: false # The site loads nothing from other hosts.
  features: [content.code.copy, navigation.indexes, navigation.sections, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [sources]
          options:
            extensions: [docstrings.py]
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            docstring_section_style: list
            filters: ["!^_"]
            line_length: 88
            preload_modules: [cb_gym, cb_agents]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            show_symbol_type_heading: true
