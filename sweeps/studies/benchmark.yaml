description: MCM against nine baselines (Tables 1, 5, 18)
datasets: [paper]
seeds: [42, 0, 1]
protocol: released
methods:
  iforest:
  lof:
  ocsvm:
  ecod:
  # On all of Census, one fit of MCM would take a core about 15 hours.
  deepsvdd: &capped {cpu_caps: {census: 5000}}
  dagmm: *capped
  goad: *capped
  neutralad: *capped
  icl: *capped
  mcm: {<<: *capped, start: tuned}
  norm: {search: {scaling: [none, standard]}}
  autoencoder: {<<: *capped, search: {lr: [1e-4, 1e-3, 5e-3, 0.01, 0.05, 0.1]}}
report:
  controls: [norm, autoencoder]
  about:
    norm: a row's length with no training
    autoencoder: MCM's own network with no masks
  headline: {column: mcm, name: MCM}
  published: benchmark
  claims:
    - text: MCM has the best average
      column: mcm
      against: [iforest, lof, ocsvm, ecod, deepsvdd, dagmm, goad, neutralad, icl]
      datasets: [paper]
    - {text: MCM beats a control that trains nothing, column: mcm, against: [norm], datasets: [paper]}
    - {text: MCM beats its own network without masks, column: mcm, against: [autoencoder], datasets: [paper]}
  tables:
    auc_pr: {number: 1, title: AUC-PR of MCM and the baselines}
    auc_roc: {number: 5, title: AUC-ROC of MCM and the baselines}
    datasets:
      number: 18
      caption: As in the data files. The paper prints 279 columns for Arrhythmia and 278 rows for Wbc.
