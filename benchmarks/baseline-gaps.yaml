description: Why DAGMM and GOAD are above their printed cells
datasets: [arrhythmia, breastw, cardio, cardiotocography, glass, ionosphere, mammography, optdigits, pendigits, pima,
           satellite, satimage-2, thyroid, wbc, wine]
seeds: [42, 0, 1]
protocol: released
reuse_shipped: true
methods:
  dagmm:
  dagmm z-scored: {method: dagmm, params: {scaling: standard}}
  goad:
  # The defaults of its authors' command line, as against the sizes in their paper
  goad one layer: {method: goad, params: &command-line {n_views: 32, view_width: 4, epochs: 25}}
  goad five layers: {method: goad, params: {<<: *command-line, n_layers: 5}}
  goad five layers unscaled: {method: goad, params: {<<: *command-line, n_layers: 5, scaling: none}}
