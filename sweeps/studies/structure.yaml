description: Masked-only prediction and a light decoder (Table 17)
datasets: [paper]
seeds: [42, 0, 1]
protocol: released
methods:
  mcm:
    start: tuned
    axes:
      structure: [masked-only, light-decoder, mcm]
report:
  published: structure
  tables:
    metrics-across: {number: 17, title: Two altered structures}
