description: Every table and figure of the paper at real settings, on datasets that a laptop can finish
datasets: [breastw, glass, ionosphere, pima, wbc, wine]
seeds: [42]
include:
  - tuning
  - benchmark
  - ablation
  - masking
  - mask-count
  - diversity-weight
  - epochs
  - batch-size
  - diversity-loss
  - structure
  - {study: contamination, datasets: [breastw]}
  - {study: anomaly-types, datasets: [shuttle]}
  # It keeps the paper's own datasets, whose tuning alone would take hours.
  - {study: interpretability, datasets: [breastw, thyroid], published_settings: true}
  - latency
