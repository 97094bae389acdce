description: Which detector should I use? Detectors on 132 datasets, with no test label in any choice
datasets: [oddbench-100, classic-32]
seeds: [42]
protocol: fair
protocols: {oddbench: given}
max_train_rows: 2000
reuse_shipped: true
# A search tries the default and eleven random settings, the same on every dataset.
sampler: random
budget: 12
methods:
  mcm-auto: {params: {clean: true}}  # These protocols train on normal rows only.
  mcm:
  knn:
  knn-scaled:
  lof:
  iforest:
  ocsvm:
  ecod:
  deepsvdd:
  # Where another scaling leads the default by over 0.02 in benchmarks/scalings.yaml, the method has that one.
  lunar: {params: {scaling: ranks}}
  goad: {params: {scaling: ranks}}
  neutralad: {params: {scaling: minmax}}
  dagmm:
  drl:
  dte-c:
  icl:
  dte-np:
  tccm:
  gmm:
  autoencoder:
  norm:
  mcm-small:
    method: mcm
    params: &small {n_masks: 3, hidden: 64, latent: 32, epochs: 40, batch_size: 256}
  mcm-small-matrix: {method: mcm, params: {<<: *small, masking: matrix}}
  mcm-small-zero: {method: mcm, params: {<<: *small, masking: zero}}
  mcm-small-shuffle: {method: mcm, params: {<<: *small, masking: shuffle}}
  mcm-small-transformation: {method: mcm, params: {<<: *small, masking: transformation}}
  mcm-small-auto:
    method: mcm
    params: *small
    search: {scaling: &scalings [none, standard, minmax, ranks], lr: [0.001, 0.003, 0.01]}
  knn-auto: &knn
    method: knn
    search: {scaling: *scalings, n_neighbors: [1, 5, 10, 20]}
  knn-label-free: {<<: *knn, select: label-free}
  knn-transfer: {<<: *knn, select: transfer}
  knn-scaled-auto: &knn-scaled
    method: knn-scaled
    search: {n_neighbors: [1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 40, 50]}
  knn-scaled-label-free: {<<: *knn-scaled, select: label-free}
  knn-scaled-transfer: {<<: *knn-scaled, select: transfer}
  lof-auto: &lof
    method: lof
    search: {scaling: *scalings, n_neighbors: [5, 10, 20, 50]}
  lof-label-free: {<<: *lof, select: label-free}
  lof-transfer: {<<: *lof, select: transfer}
  iforest-auto: &iforest
    method: iforest
    search: {n_estimators: [100, 300], max_samples: [64, 256, 1024], max_features: [0.5, 1]}
  iforest-label-free: {<<: *iforest, select: label-free}
  iforest-transfer: {<<: *iforest, select: transfer}
  ocsvm-auto: &ocsvm
    method: ocsvm
    search: {scaling: *scalings, nu: [0.1, 0.5], gamma_factor: [0.25, 1, 4]}
  ocsvm-label-free: {<<: *ocsvm, select: label-free}
  ocsvm-transfer: {<<: *ocsvm, select: transfer}
  knn+iforest: {ensemble: [knn, iforest]}
  knn+lof: {ensemble: [knn, lof]}
report:
  leaderboard: true
  developed_on:
    lunar: &scaled-on [annthyroid, cover, hepatitis, magic-gamma, stamps,
                       AtomicProperties, BatteryDeviceAnomaly, BlablacarTrips, BusTracking, CodeSurvival]
    goad: *scaled-on
    neutralad: *scaled-on
  claims:
    - {text: "In the arena, MCM beats its own network without masks", column: mcm, against: [autoencoder]}
    - text: In the arena, a small MCM's learned masks beat fixed ones
      column: mcm-small
      against: [mcm-small-matrix, mcm-small-zero, mcm-small-shuffle, mcm-small-transformation]
