description: The settings that `mcm tune` tries, in the order in which it spends its time
datasets: [wine, wbc]
seeds: [42]
protocol: fair
methods:
  mcm-auto:
    search: {clean: [auto, true, false]}
  knn:
    search: {scaling: &scalings [ranks, minmax, standard], n_neighbors: [1, 5]}
  ocsvm:
    params: {nu: 0.1}
    search: {scaling: [ranks, standard], gamma_factor: [1, 4]}
  mcm:
    params: {n_masks: 3, hidden: 64, latent: 32, epochs: 40, batch_size: 256, lr: 0.01}
    search: {scaling: *scalings}
  lof:
    params: {n_neighbors: 10}
    search: {scaling: *scalings}
  iforest:
