description: Sensitivity to the number of masks (Figure 3)
# The text of the paper does not name its four datasets.
datasets: [cardio, optdigits, pendigits, wbc]
seeds: [42, 0, 1]
protocol: released
methods:
  mcm:
    start: tuned
    axes:
      n_masks: [1, 3, 5, 10, 15, 20, 25]
report:
  figures:
    axis: {number: 3, title: Accuracy by the number of masks, log: false}
