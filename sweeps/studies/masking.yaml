description: Learned masks against five other ways to mask (Tables 3, 8, 9)
datasets: [paper]
seeds: [42, 0, 1]
protocol: released
methods:
  mcm:
    start: tuned
    axes:
      masking: [matrix, zero, transformation, shuffle, gumbel, learned]
