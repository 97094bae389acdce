description: A small tuning table on two datasets that need no download
datasets: [wine, wbc]
seeds: [42]
protocol: released
methods:
  mcm:
    search:
      lr: [0.001, 0.01, 0.05]
      diversity_weight: [5, 20, 50]
report:
  published: benchmark
