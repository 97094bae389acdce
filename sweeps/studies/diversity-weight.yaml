description: Sensitivity to λ (Tables 10, 11; Figure 7a)
datasets: [paper]
seeds: [42, 0, 1]
protocol: released
methods:
  mcm:
    start: tuned
    axes:
      diversity_weight: [1, 5, 10, 20, 50, 100]
