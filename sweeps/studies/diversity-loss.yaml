description: The diversity loss against four others (Tables 14, 15)
datasets: [paper]
seeds: [42, 0, 1]
protocol: released
methods:
  mcm:
    start: tuned
    axes:
      diversity: [euclidean, cosine, dot, no-log, log-sum-exp]
report:
  published: diversity-loss
  tables:
    auc_pr: {number: 15, title: AUC-PR of the diversity losses}
    auc_roc: {number: 14, title: AUC-ROC of the diversity losses}
