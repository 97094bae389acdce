datasets: [wine, wbc]
seeds: [0, 1, 2]
include: [compare.yaml, ablate.yaml, vary.yaml, contaminate.yaml, types.yaml, time.yaml]
