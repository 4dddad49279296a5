# Labels for terfenol-d-bulk (docs/design.md). Grains that are long along the rod.
store: runs/bulk
seed: 109
structures:
  generate: {count: 200, grid: 18, grains: [20, 200], elongation: 2.5, elongation_axis: x, texture: mixed, cell_um: 10}
fields_kA_m: [0, 8, 19, 38, 80, 180, 400]
sweep: {stress_mpa: [-4, -15, -30]}
