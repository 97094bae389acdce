description: Time per batch of 64 rows, by the number of features (Table 16)
seeds: [42]
protocol: released
measure: latency
methods:
  mcm:
    variant: {batch_size: 64}
    datasets: [random-10, random-50, random-100, random-500, random-1000, random-5000, random-10000]
