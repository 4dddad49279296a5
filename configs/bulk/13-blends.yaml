# Labels for terfenol-d-bulk (docs/design.md). Several textures in one sample.
store: runs/bulk
seed: 113
structures:
  generate: {count: 250, grid: 14, grains: [2, 80], texture: blend, cell_um: 10}
fields_kA_m: [0, 4, 13, 29, 58, 135, 400]
sweep: {stress_mpa: [0, -7, -26]}
