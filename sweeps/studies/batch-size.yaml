description: Sensitivity to the batch size (Tables 12, 13; Figure 7c)
datasets: [paper]
seeds: [42, 0, 1]
protocol: released
methods:
  mcm:
    start: tuned
    axes:
      batch_size: [32, 64, 128, 256, 512]
report:
  published: batch-size
  tables:
    auc_pr: {number: 13, title: AUC-PR of each batch size}
    auc_roc: {number: 12, title: AUC-ROC of each batch size}
  figures:
    axis: {number: 7c}
