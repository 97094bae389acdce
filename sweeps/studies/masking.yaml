description: Learned masks against five other ways to mask (Tables 3, 8, 9)
datasets: [paper]
seeds: [42, 0, 1]
protocol: released
methods:
  mcm:
    start: tuned
    axes:
      masking: [matrix, zero, transformation, shuffle, gumbel, learned]
report:
  published: masking
  claim: {text: Learned masks beat the other five, column: learned, datasets: [paper], rivals: 5}
  tables:
    auc_pr: {number: 9, title: AUC-PR of the masking strategies}
    auc_roc: {number: 8, title: AUC-ROC of the masking strategies}
    averages-across: {number: 3, title: "Masking strategies, averaged over datasets"}
