description: The best learning rate and λ for each dataset
datasets: [paper]
seeds: [42, 0, 1]
protocol: released
methods:
  mcm:
    search:
      lr: [1e-4, 1e-3, 5e-3, 0.01, 0.05, 0.1]
      diversity_weight: [1, 5, 10, 20, 50, 100]
report:
  published: benchmark
