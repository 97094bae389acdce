description: Anomalies among the training rows (Figures 4, 8)
# The paper's four, and the four cheapest of its other datasets, as four are too few for a test.
datasets: [cardiotocography, breastw, cardio, wbc, glass, ionosphere, pima, wine]
seeds: [42, 0, 1]
protocol: released
# The figures have no 2%. An author names it as the share behind Table 1 (JXYin24/MCM, issue 3).
train_contamination: [0, 0.01, 0.02, 0.03, 0.05]
methods:
  goad:
  neutralad:
  icl:
  mcm: {start: tuned}
report:
  claim:
    text: MCM suffers least from contamination
    column: mcm
    by: change
    datasets: [cardiotocography, breastw, cardio, wbc]
    rivals: 3
  figures:
    contamination: {number: 4, datasets: [cardiotocography]}
    contamination-rest: {number: 8, datasets: [breastw, cardio, wbc]}
