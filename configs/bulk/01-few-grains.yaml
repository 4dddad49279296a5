# Labels for terfenol-d-bulk (docs/design.md). Single crystals to a dozen grains.
store: runs/bulk
seed: 101
structures:
  generate: {count: 200, grid: 10, grains: [1, 12], texture: mixed, cell_um: 10}
fields_kA_m: [0, 3, 12, 27, 55, 130, 400]
sweep: {stress_mpa: [0, -8, -22]}
