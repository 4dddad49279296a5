# Labels for terfenol-d-bulk (docs/design.md). Long grains, along any axis.
store: runs/bulk
seed: 107
structures:
  generate: {count: 200, grid: 18, grains: [12, 150], elongation: 3.7, texture: mixed, cell_um: 10}
fields_kA_m: [0, 9, 22, 45, 95, 210, 350]
sweep: {stress_mpa: [-3, -13, -30]}
