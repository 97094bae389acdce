description: Sensitivity to the batch size (Tables 12, 13; Figure 7c)
datasets: [paper]
seeds: [42, 0, 1]
protocol: released
methods:
  mcm:
    start: tuned
    axes:
      batch_size: [32, 64, 128, 256, 512]
