description: Anomalies among the training rows
train_contamination: [0, 0.05]
methods:
  ours: {method: ours/model.py:Ours, start: tuned}
  knn: {start: tuned}
