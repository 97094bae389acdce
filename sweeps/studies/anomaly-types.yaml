description: Four types of synthetic anomaly (Table 4)
datasets: [shuttle]
seeds: [42, 0, 1]
protocol: released
anomaly_types: [local, cluster, dependency, global]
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
  # At its defaults, like the baselines. Shuttle's own setting is made for nine times as many steps.
  mcm: {params: {scaling: standard}}
report:
  published: anomaly-types
  claim:
    text: MCM is best over the four types of synthetic anomaly
    column: mcm
    against: [iforest, lof, ocsvm, ecod, deepsvdd, dagmm, goad, neutralad, icl]
    datasets: [shuttle]
  tables:
    metrics-down: {number: 4, title: Types of synthetic anomaly, heading: Type}
