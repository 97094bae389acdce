description: A new masking and a new network against MCM and kNN, each with four settings
methods:
  sharp:
    method: mcm
    params: {masking: sharp.py:Sharp, epochs: 50}
    search: {lr: [3e-4, 1e-3, 3e-3, 0.01]}
  denoiser:
    method: denoiser.py:Denoiser
    params: {patience: 20}
    search: {lr: [1e-3, 0.01], noise: [0.1, 0.5]}
  mcm:
    params: {epochs: 50}
    search: {lr: [3e-4, 1e-3, 3e-3, 0.01]}
  knn:
    search: {n_neighbors: [1, 5, 10, 20]}
report:
  names: {sharp: Sharp MCM, denoiser: Denoiser, mcm: MCM, knn: kNN}
  digits: 3
