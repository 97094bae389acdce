description: MCM at the published settings, beside the classical baselines and two controls
datasets: [paper]
seeds: [42, 0, 1]
protocol: released
methods:
  iforest:
  lof:
  ocsvm:
  ecod:
  mcm: {start: published, cpu_caps: &caps {census: 5000}}
  norm: {search: {scaling: [none, standard]}}
  autoencoder: {search: {lr: [1e-4, 1e-3, 5e-3, 0.01, 0.05, 0.1]}, cpu_caps: *caps}
report:
  controls: [norm, autoencoder]
  about:
    norm: a row's length with no training
    autoencoder: MCM's own network with no masks
  headline: {column: mcm, name: MCM}
  published: benchmark
  claims:
    - text: At the published settings, MCM beats the classical baselines
      column: mcm
      against: [iforest, lof, ocsvm, ecod]
      datasets: [paper]
    - {text: MCM beats a control that trains nothing, column: mcm, against: [norm], datasets: [paper]}
    - {text: MCM beats its own network without masks, column: mcm, against: [autoencoder], datasets: [paper]}
  tables:
    masks: {title: What MCM's masks do at the published settings}
