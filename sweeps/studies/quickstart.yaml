description: What does a sweep gain without labels? MCM's default, blend and test-picked setting, with no download
datasets: [wine, wbc]
seeds: [42]
protocol: fair
methods:
  mcm:
    params: {epochs: 40}
    search:
      lr: [0.001, 0.003, 0.01]
      diversity_weight: [5, 20, 50]
