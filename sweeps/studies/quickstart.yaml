description: How much does choosing on test labels flatter MCM? A short search on two datasets, with no download
datasets: [wine, wbc]
seeds: [42]
protocol: fair
methods:
  mcm:
    params: {epochs: 40}
    search:
      lr: [0.001, 0.003, 0.01]
      diversity_weight: [5, 20, 50]
