description: Four types of synthetic anomaly (Table 4)
# The paper's source table, and the seven narrowest of its others
datasets: [shuttle, breastw, glass, mammography, pendigits, pima, thyroid, wine]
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
  # Tuned on the data that it trains on. A source's own setting is made for another number of steps.
  mcm:
    params: {scaling: standard}
    search: {lr: [1e-3, 0.01], epochs: [10, 40, 200]}
report:
  published: anomaly-types
  claim:
    text: MCM is best over the four types of synthetic anomaly
    column: mcm
    against: [iforest, lof, ocsvm, ecod, deepsvdd, dagmm, goad, neutralad, icl]
  tables:
    metrics-down: {number: 4, title: Types of synthetic anomaly, heading: Type, datasets: [shuttle]}
    auc_pr: {title: Types of synthetic anomaly from each source table}
