project:
  type: website
  output-dir: _docs

website:
  title: aid_nb
  search: true
  page-navigation: true
  sidebar:
    style: docked
    search: true
    collapse-level: 1
    contents:
      - text: Home
        href: index.ipynb
      - tutorial.ipynb
      - section: Guides
        contents:
          - guides/own_data.ipynb
          - guides/vendor.ipynb
          - guides/disclosure.ipynb
          - guides/audit.ipynb
          - guides/adapt.ipynb
          - guides/mimic.ipynb
          - guides/one_prediction.ipynb
          - guides/real_models.ipynb
      - section: The method
        contents: /0*.ipynb
      - section: Proxy methods
        contents:
          - proxies/lime.ipynb
          - proxies/kernel_shap.ipynb
          - proxies/anchors.ipynb
          - proxies/pick.ipynb
          - proxies/l2x.ipynb
          - proxies/knowledge_distillation.ipynb
          - proxies/darksight.ipynb
          - proxies/judging.ipynb
          - proxies/coverage.ipynb
          - proxies/baselines.ipynb
          - section: How they are built
            contents:
              - proxies/neighbourhood.ipynb
              - proxies/columns.ipynb
              - proxies/tables.ipynb
              - proxies/code_tables.ipynb
              - proxies/perturbation.ipynb
              - proxies/options.ipynb
              - proxies/explainer.ipynb
              - proxies/additive.ipynb
              - proxies/bandit.ipynb
              - proxies/rule_search.ipynb
              - proxies/rule_guide.ipynb
              - proxies/learner.ipynb
              - proxies/training.ipynb
              - proxies/drawing.ipynb
      - section: Course
        contents: course/*.ipynb
      - section: Benchmarks
        contents:
          - benchmarks/fidelity.ipynb
          - benchmarks/sweeps.ipynb
          - benchmarks/speed.ipynb
          - benchmarks/growth.ipynb
          - benchmarks/ablation.ipynb
          - benchmarks/synthetic.ipynb
          - benchmarks/review.ipynb
          - benchmarks/proxies.ipynb
          - benchmarks/learned_proxies.ipynb
          - benchmarks/judging.ipynb
      - section: Reference
        contents:
          - reference.ipynb
          - guides/command_line.ipynb
      - limits.ipynb
      - contributing.ipynb
      - section: Source, by layer
        contents:
          - { section: Core types, contents: core/*.ipynb }
          - { section: Data, contents: data/*.ipynb }
          - { section: Black box, contents: blackbox/*.ipynb }
          - { section: Method, contents: method/*.ipynb }
          - { section: Distillation, contents: distillation/*.ipynb }
          - { section: Auditing, contents: auditing/*.ipynb }
          - { section: Adapting, contents: adapting/*.ipynb }
          - { section: Subtypes, contents: subtypes/*.ipynb }
          - { section: Reporting, contents: reporting/*.ipynb }
          - { section: Plots, contents: plots/*.ipynb }
          - { section: Experiments, contents: experiments/*.ipynb }
          - { section: Command line, contents: cli/*.ipynb }

# The default theme and MathML load nothing from the network.
format:
  html:
    toc: true
    toc-depth: 2
    css: styles.css
    html-math-method: mathml
    code-overflow: scroll
    grid:
      body-width: 1020px
