description: AutoMCM against z-scored kNN, on the datasets that its recipe was developed on
datasets: [annthyroid, breastw, cardio, cover, glass, http, letter, mammography, optdigits, pima, satimage-2,
  skin, stamps, vowels, wbc-adbench, wine]
seeds: [0, 1]
protocol: fair
methods:
  mcm-auto: {params: {max_train_rows: 4096}}
  knn: {params: {max_train_rows: 4096}}
