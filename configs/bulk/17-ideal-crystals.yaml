# Labels for terfenol-d-bulk (docs/design.md). Single crystals, many with a low-index direction exactly along an axis.
store: runs/bulk
seed: 117
structures:
  generate: {count: 300, grid: 4, grains: 1, texture: mixed, spread_deg: 0, cell_um: 10}
fields_kA_m: [0, 5, 12, 23, 48, 110, 400]
sweep: {stress_mpa: [0, -7, -30]}
