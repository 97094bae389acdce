datasets: [wine, wbc]
seeds: [0, 1, 2]
include: [compare.yaml, ablate.yaml]
