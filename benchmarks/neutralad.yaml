description: NeuTraL AD's default, on datasets whose labels had no part in choosing it
datasets: [arrhythmia, cardio, cardiotocography, ionosphere, satellite, thyroid]
seeds: [42]
protocol: released
methods:
  default: {method: neutralad}
  z-scored residual: {method: neutralad, variant: {scaling: standard, form: residual}}
