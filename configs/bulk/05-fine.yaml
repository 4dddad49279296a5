# Labels for terfenol-d-bulk (docs/design.md). Hundreds of grains.
store: runs/bulk
seed: 105
structures:
  generate: {count: 300, grid: 20, grains: [60, 300], texture: mixed, cell_um: 10}
fields_kA_m: [0, 6, 16, 30, 62, 140, 320]
sweep: {stress_mpa: [0, -6, -30]}
