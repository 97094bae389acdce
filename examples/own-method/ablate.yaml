description: Does each part help?
methods:
  full: {method: ours/model.py:Ours, start: tuned}
  mean view: {method: ours/model.py:Ours, start: tuned, variant: {worst_view: false}}
  one view: {method: ours/model.py:Ours, start: tuned, variant: {n_views: 1}}
