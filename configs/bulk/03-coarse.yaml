# Labels for terfenol-d-bulk (docs/design.md). Tens of grains.
store: runs/bulk
seed: 103
structures:
  generate: {count: 350, grid: 16, grains: [12, 100], texture: mixed, cell_um: 10}
fields_kA_m: [0, 2, 10, 24, 52, 115, 260]
sweep: {stress_mpa: [-2, -10, -30]}
