site_name: forwhom
site_description: What works, for whom, and when
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - Using it:
      - tutorial.md
      - report.md
      - input.md
      - options.md
      - time-to-event.md
      - other-outcomes.md
      - treatment-over-time.md
      - models.md
      - scale.md
      - coming-from.md
      - notebook.md
      - api.md
  - Methods:
      - average-effect.md
      - for-whom.md
      - forest-paper.md
      - responder-paper.md
      - scan-paper.md
      - balance.md
      - hazard-slides.md
  - Examples:
      - example-survey.md
      - example-anaesthesia.md
  - Evidence:
      - benchmarks.md
      - calibration.md
  - The project:
      - architecture.md
      - contributing.md
      - changelog.md
