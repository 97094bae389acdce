description: Sensitivity to the number of epochs (Figure 7b)
datasets: [paper]
seeds: [42, 0, 1]
protocol: released
methods:
  mcm:
    start: tuned
    axes:
      epochs: [25, 50, 100, 150, 200, 300, 400]
report:
  figures:
    axis: {number: 7b, log: false}
