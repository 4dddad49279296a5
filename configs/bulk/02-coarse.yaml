# Labels for terfenol-d-bulk (docs/design.md). Tens of grains.
store: runs/bulk
seed: 102
structures:
  generate: {count: 350, grid: 16, grains: [12, 100], texture: mixed, cell_um: 10}
fields_kA_m: [0, 7, 18, 40, 85, 190, 400]
sweep: {stress_mpa: [0, -5, -17]}
