description: Every method under the fair protocol, with equal search budgets
datasets: [paper]
seeds: [42, 0, 1]
protocol: fair
# Each method tries its default and eleven random settings, or all of them if it has fewer.
sampler: random
budget: 12
methods:
  mcm-auto:
  mcm:
    search:
      scaling: &scalings [none, standard, minmax, ranks]
      lr: [1e-4, 1e-3, 0.01]
      diversity_weight: [1, 20]
  knn:
    search: {scaling: *scalings, n_neighbors: [1, 5, 10, 20]}
  knn-scaled:
    search: {n_neighbors: [1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 40, 50]}
  lof:
    search: {scaling: *scalings, n_neighbors: [5, 10, 20, 50]}
  iforest:
    search: {n_estimators: [100, 300], max_samples: [64, 256, 1024], max_features: [0.5, 1]}
  ocsvm:
    search: {scaling: *scalings, nu: [0.1, 0.5], gamma_factor: [0.25, 1, 4]}
  ecod:
  deepsvdd:
    search: {scaling: *scalings, hidden: [32, 64, 128], lr: [1e-4, 1e-3]}
  lunar:
    search: {scaling: *scalings, n_neighbors: [5, 20, 50], epsilon: [0.1, 0.3]}
  dagmm:
    search: {n_components: [2, 4, 8], code: [1, 2, 4], lr: [1e-4, 1e-3], batch_size: [256, 1024]}
  goad:
    search: {scaling: *scalings, n_views: [0, 64], hidden: [0, 32], n_layers: [0, 5], epochs: [0, 5]}
  neutralad:
    search:
      scaling: [none, standard]
      form: [residual, multiplicative]
      n_views: [7, 11, 15]
      lr: [5e-4, 1e-3]
      batch_norm: [false, true]
  icl:
    search: {scaling: [none, standard, minmax], temperature: [0.01, 0.1], units: [50, 200], window: [0, 1]}
  dte-c:
    search: {scaling: *scalings, n_times: [300, 400], lr: [1e-4, 1e-3], batch_size: [64, 512]}
  drl:
    search: {scaling: [none, standard], epochs: [20, 100, 200], alignment_weight: [0.1, 0.5], separation_weight: [0.06, 0.3]}
  norm:
    search: {scaling: *scalings}
