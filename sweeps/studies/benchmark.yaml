description: MCM against nine baselines (Tables 1, 5, 18)
datasets: [paper]
seeds: [42, 0, 1]
protocol: released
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
  mcm: {start: tuned}
  norm: {search: {scaling: [none, standard]}}
report:
  controls: [norm]
  published: benchmark
  claim: {text: MCM has the best average, column: mcm, datasets: [paper], rivals: 9}
  tables:
    auc_pr: {number: 1, title: AUC-PR of MCM and the baselines}
    auc_roc: {number: 5, title: AUC-ROC of MCM and the baselines}
    datasets:
      number: 18
      caption: As in the data files. The paper prints 279 columns for Arrhythmia and 278 rows for Wbc.
