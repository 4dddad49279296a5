# Labels for terfenol-d-bulk (docs/design.md). Grains that are long along the rod.
store: runs/bulk
seed: 108
structures:
  generate: {count: 250, grid: 18, grains: [20, 200], elongation: 5, elongation_axis: x, texture: mixed, cell_um: 10}
fields_kA_m: [0, 3, 11, 26, 57, 125, 290]
sweep: {stress_mpa: [-1.5, -7.5, -19]}
