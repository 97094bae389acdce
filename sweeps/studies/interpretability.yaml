description: Masks, contributions and degeneration (Figures 2, 5, 6, 9, 10; Eq. 6)
datasets: [breastw, satimage-2, thyroid]
seeds: [42]
protocol: released
measure: interpretability
methods:
  mcm: {start: tuned}
  no-diversity: {method: mcm, start: tuned, variant: {diversity_weight: 0}}
  case-study: {method: mcm, variant: {n_masks: 4}, datasets: [gaussian-4d]}
report:
  features: {thyroid: [TSH, T3, TT4, T4U, FTI, TBG]}
  published:  # Section 5 of the paper
    share: {TSH: {thyroid: 0.16}, T3: {thyroid: 0.43}, TT4: {thyroid: 0.01}, T4U: {thyroid: 0.09},
            FTI: {thyroid: 0.11}, TBG: {thyroid: 0.09}}
  tables:
    degeneration: {title: Mask degeneration (Eq. 6)}
    feature-shares: {columns: [mcm, case-study]}
  figures:
    mask-errors: {number: 2, columns: [mcm]}
    densities: {number: 6, columns: [mcm], datasets: [satimage-2]}
    mask-pair: {number: 10, title: "Masks of a normal row, with and without the diversity loss",
                columns: [mcm, no-diversity]}
    anomaly-masks: {number: 5, title: "Masks of one anomaly, where features 1 and 4 normally correlate",
                    columns: [case-study]}
    normal-masks: {number: 9, title: "Masks of one normal row, where features 1 and 4 correlate",
                   columns: [case-study]}
