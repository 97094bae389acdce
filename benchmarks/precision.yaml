# Run with --published-settings.
description: Does bf16 cost accuracy?
datasets: [arrhythmia, breastw, glass, ionosphere, pima, wbc, wine]
seeds: [42, 0, 1, 2]
protocol: released
methods:
  mcm: {start: tuned, axes: {precision: [fp32, bf16]}}
