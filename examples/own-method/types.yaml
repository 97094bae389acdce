description: Types of synthetic anomaly
anomaly_types: [local, global]
methods:
  ours: {method: ours/model.py:Ours, start: tuned}
  knn: {start: tuned}
