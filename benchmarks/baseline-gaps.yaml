description: Why DAGMM and GOAD are above their printed cells
datasets: [arrhythmia, breastw, cardio, cardiotocography, glass, ionosphere, mammography, optdigits, pendigits, pima,
           satellite, satimage-2, thyroid, wbc, wine]
seeds: [42]
protocol: released
reuse_shipped: true
methods:
  dagmm:
  dagmm z-scored: {method: dagmm, params: {scaling: standard}}
  goad:
  goad unscaled: {method: goad, params: {scaling: none}}
  goad min-max: {method: goad, params: {scaling: minmax}}
  # The defaults of its authors' command line, as against the sizes in their paper
  goad five layers: {method: goad, params: {scaling: none, n_layers: 5, n_views: 32, view_width: 4, epochs: 25}}
