description: AutoMCM against z-scored kNN
datasets: [annthyroid, arrhythmia, breastw, campaign, cardio, cardiotocography, cover, donors, glass, hepatitis,
  http, ionosphere, letter, magic-gamma, mammography, musk, optdigits, pendigits, pima, satellite, satimage-2,
  shuttle, skin, smtp, stamps, thyroid, vowels, wbc, wbc-adbench, wdbc, wine, wpbc]
seeds: [0]
protocol: fair
methods:
  mcm-auto: {params: {max_train_rows: 4096}}
  knn: {params: {max_train_rows: 4096}}
