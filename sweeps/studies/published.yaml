description: MCM at the published settings, beside the classical baselines and the control
datasets: [paper]
seeds: [42, 0, 1]
protocol: released
methods:
  iforest:
  lof:
  ocsvm:
  ecod:
  mcm: {start: published}
  norm: {search: {scaling: [none, standard]}}
report:
  controls: [norm]
  published: benchmark
  claim:
    text: At the published settings, MCM beats the classical baselines
    column: mcm
    datasets: [paper]
    rivals: 4
