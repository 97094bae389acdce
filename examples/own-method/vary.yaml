description: Sensitivity to the number of views
methods:
  ours: {method: ours/model.py:Ours, start: tuned, axes: {n_views: [2, 4, 8]}}
