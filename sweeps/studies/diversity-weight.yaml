description: Sensitivity to λ (Tables 10, 11; Figure 7a)
datasets: [paper]
seeds: [42, 0, 1]
protocol: released
methods:
  mcm:
    start: tuned
    axes:
      diversity_weight: [1, 5, 10, 20, 50, 100]
report:
  published: diversity-weight
  claim: {text: λ = 20 is the best fixed value, column: 20, datasets: [paper], rivals: 5}
  tables:
    auc_pr: {number: 11, title: AUC-PR of each λ}
    auc_roc: {number: 10, title: AUC-ROC of each λ}
  figures:
    axis: {number: 7a}
