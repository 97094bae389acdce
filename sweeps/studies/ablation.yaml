description: Does each part of MCM help? (Tables 2, 6, 7)
datasets: [paper]
seeds: [42, 0, 1]
protocol: released
methods:
  A: {method: mcm, start: tuned, variant: {masking: none}}
  B: {method: mcm, start: tuned, variant: {masking: matrix}}
  C: {method: mcm, start: tuned, variant: {n_masks: 1}}
  D: {method: mcm, start: tuned, variant: {diversity_weight: 0}}
  E: {method: mcm, start: tuned}
report:
  published: ablation
  claim: {text: Each ablated part helps, column: E, against: [A, B, C, D], datasets: [paper]}
  tables:
    auc_pr: {number: 7, title: AUC-PR of the ablations}
    auc_roc: {number: 6, title: AUC-ROC of the ablations}
    averages:
      number: 2
      title: Ablations, averaged over datasets
      heading: Task
      facts:
        Learnable: {A: no, B: no, C: yes, D: yes, E: yes}
        Ensemble: {A: no, B: yes, C: no, D: yes, E: yes}
        Diversity loss: {A: no, B: no, C: no, D: no, E: yes}
