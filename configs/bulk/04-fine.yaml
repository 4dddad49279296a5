# Labels for terfenol-d-bulk (docs/design.md). Hundreds of grains.
store: runs/bulk
seed: 104
structures:
  generate: {count: 300, grid: 20, grains: [60, 300], texture: mixed, cell_um: 10}
fields_kA_m: [0, 4, 14, 32, 70, 160, 400]
sweep: {stress_mpa: [-1, -12, -25]}
