description: Time per batch of 64 rows, by the number of features (Table 16)
seeds: [42]
protocol: released
measure: latency
methods:
  mcm:
    variant: {batch_size: 64}
    datasets: [random-10, random-50, random-100, random-500, random-1000, random-5000, random-10000]
report:
  names: {published: published (V100)}
  published:
    train_ms:
      mcm: {random-10: 8.49, random-50: 8.91, random-100: 9.55, random-500: 17.69, random-1000: 29.21,
            random-5000: 224.12, random-10000: 785.98}
    test_ms:
      mcm: {random-10: 3.58, random-50: 4.06, random-100: 4.44, random-500: 12.94, random-1000: 26.96,
            random-5000: 211.43, random-10000: 755.69}
  tables:
    latency: {number: 16}
