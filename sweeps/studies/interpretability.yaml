description: Masks, contributions and degeneration (Figures 2, 5, 6, 9, 10; Eq. 6)
datasets: [breastw, satimage-2, thyroid]
seeds: [42]
protocol: released
measure: interpretability
methods:
  mcm: {start: tuned}
  no-diversity: {method: mcm, start: tuned, variant: {diversity_weight: 0}}
  case-study: {method: mcm, variant: {n_masks: 4}, datasets: [gaussian-4d]}
