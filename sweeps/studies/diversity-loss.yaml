description: The diversity loss against four others (Tables 14, 15)
datasets: [paper]
seeds: [42, 0, 1]
protocol: released
methods:
  mcm:
    start: tuned
    axes:
      diversity: [euclidean, cosine, dot, no-log, log-sum-exp]
