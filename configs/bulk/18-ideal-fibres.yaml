# Labels for terfenol-d-bulk (docs/design.md). Textures with no scatter.
store: runs/bulk
seed: 118
structures:
  generate: {count: 150, grid: 10, grains: [2, 25], texture: mixed, spread_deg: 0, cell_um: 10}
fields_kA_m: [0, 7, 16, 33, 68, 155, 400]
sweep: {stress_mpa: [-1.5, -11, -23]}
