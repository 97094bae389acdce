description: Time by the number of features
measure: latency
methods:
  ours: {method: ours/model.py:Ours, datasets: [random-10, random-100]}
  knn: {datasets: [random-10, random-100]}
