description: MCM against nine baselines on random halves, as the paper's text states its split
datasets: [arrhythmia, breastw, cardio, cardiotocography, glass, ionosphere, mammography, optdigits, pendigits, pima,
           satellite, satimage-2, thyroid, wbc, wine]
seeds: [42, 0, 1]
protocol: stated
select: test
methods:
  iforest:
  lof:
  ocsvm:
  ecod:
  deepsvdd:
  dagmm:
  goad:
  neutralad:
  icl:
  mcm: {start: published}
  norm: {search: {scaling: [none, standard]}}
  autoencoder: {search: {lr: [1e-4, 1e-3, 5e-3, 0.01, 0.05, 0.1]}}
report:
  controls: [norm, autoencoder]
  about:
    norm: a row's length with no training
    autoencoder: MCM's own network with no masks
  published: benchmark
