site_name: ServiceZoo
use_directory_urls: false
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy, search.highlight]
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., benchmarks]
          options:
            show_source: false
            show_bases: false
            merge_init_into_class: true
            separate_signature: true
            show_signature_annotations: true
            show_root_heading: true
            docstring_section_style: list
            filters: ["!^_"]
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
nav:
  - A first run: index.md
  - Plug in an agent:
      - Your own agent: your-agent.md
      - Scores: scores.md
      - Batches of envs: batches.md
      - Deep RL: deep-rl.md
      - Tabular learners: learners.md
      - "Other people's envs": other-envs.md
  - Run the suite:
      - The suite: suite.md
      - Your own sweeps: benchmarks.md
      - Both papers, reproduced: results.md
  - Your own data:
      - The compose command: compose.md
      - Catalogs: catalogs.md
      - Process models: process-models.md
      - SLAs and fronts: slas.md
      - State graphs: problems.md
  - Envs:
      - Marketplace: envs/marketplace.md
      - Network: envs/network.md
      - Workflows: envs/workflow.md
      - Composition: envs/composition.md
      - Change, failure and congestion: envs/scenarios.md
      - The IPA market: envs/market.md
      - Demand functions: demand-functions.md
  - Reference:
      - Glossary: reference/glossary.md
      - wsc_envs: reference/wsc_envs.md
      - ipa_envs: reference/ipa_envs.md
      - agents: reference/agents.md
      - servicezoo_bench: reference/servicezoo_bench.md
      - servicezoo_core: reference/servicezoo_core.md
      - Architecture, and adding a game: architecture.md
      - File formats: formats.md
      - Departures from the papers: departures.md
      - Speed: speed.md
      - Speed tables: reference/speed-tables.md
      - Result tables: reference/result-tables.md
      - Market studies: reference/market-studies.md
      - Changelog: CHANGELOG.md
