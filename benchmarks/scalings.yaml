description: Which scaling suits each deep baseline, on ten of the arena's development sets
datasets: [annthyroid, cover, hepatitis, magic-gamma, stamps,
           AtomicProperties, BatteryDeviceAnomaly, BlablacarTrips, BusTracking, CodeSurvival]
seeds: [42]
protocol: fair
protocols: {oddbench: given}
max_train_rows: 2000
reuse_shipped: true
methods:
  dagmm: &scalings {axes: {scaling: [standard, minmax, ranks]}}
  deepsvdd: *scalings
  drl: *scalings
  dte-c: *scalings
  goad: *scalings
  icl: *scalings
  lunar: *scalings
  neutralad: {axes: {scaling: [none, standard, minmax, ranks]}}
  tccm: *scalings
