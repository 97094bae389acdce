description: Every experiment of the paper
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
  - contamination
  - anomaly-types
  - latency
  - interpretability
