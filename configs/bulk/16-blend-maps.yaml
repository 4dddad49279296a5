# Labels for terfenol-d-bulk (docs/design.md). Maps with several textures.
store: runs/bulk
seed: 116
structures:
  generate: {count: 150, grid: [30, 30, 1], grains: [2, 80], texture: blend, cell_um: 10}
fields_kA_m: [0, 3, 11, 25, 53, 120, 280]
sweep: {stress_mpa: [-3, -12, -28]}
