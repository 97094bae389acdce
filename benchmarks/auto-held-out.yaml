description: AutoMCM against z-scored kNN, on datasets that played no part in choosing its recipe
datasets: [arrhythmia, campaign, cardiotocography, donors, hepatitis, ionosphere, magic-gamma, musk, pendigits,
  satellite, shuttle, smtp, thyroid, wbc, wdbc, wpbc]
seeds: [0, 1]
protocol: fair
methods:
  mcm-auto: {params: {max_train_rows: 4096}}
  knn: {params: {max_train_rows: 4096}}
