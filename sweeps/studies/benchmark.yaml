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
