description: The arena's cheap methods, with 5% anomalies among the training rows
datasets: [oddbench-100, classic-32]
seeds: [42]
protocol: fair
protocols: {oddbench: given}
train_contamination: [0.05]
max_train_rows: 2000
reuse_shipped: true
methods:
  mcm-auto:
  mcm-auto-clean: {method: mcm-auto, params: {clean: true}}
  mcm-auto-unclean: {method: mcm-auto, params: {clean: false}}
  knn:
  knn-scaled:
  lof:
  iforest:
  ocsvm:
  ecod:
  norm:
  knn-auto:
    method: knn
    search: {scaling: [none, standard, minmax, ranks], n_neighbors: [1, 5, 10]}
report:
  leaderboard: true
