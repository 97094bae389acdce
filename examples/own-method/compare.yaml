description: Ours against kNN, each with four settings
select: label-free  # One setting and no blend, so that the ablations start from these very cells.
methods:
  ours: {method: ours/model.py:Ours, search: {k: [1, 5], scaling: [standard, minmax]}}
  knn: {search: {n_neighbors: [1, 5], scaling: [standard, minmax]}}
metrics: [auc_pr, f1]
report:
  names: {ours: {text: Ours, latex: '\textsc{Ours}'}, knn: kNN}
  digits: 3
