description: Does each part of MCM help? (Tables 2, 6, 7)
datasets: [paper]
seeds: [42, 0, 1]
protocol: released
methods:
  A: {method: mcm, start: tuned, variant: {masking: none}}
  B: {method: mcm, start: tuned, variant: {masking: matrix}}
  C: {method: mcm, start: tuned, variant: {n_masks: 1}}
  D: {method: mcm, start: tuned, variant: {diversity_weight: 0}}
  E: {method: mcm, start: tuned}
