# Labels for terfenol-d-bulk (docs/design.md). Several textures about the rod's axis.
store: runs/bulk
seed: 115
structures:
  generate: {count: 200, grid: 14, grains: [2, 80], texture: blend, fibre_axis: x, cell_um: 10}
fields_kA_m: [0, 6, 17, 34, 72, 165, 330]
sweep: {stress_mpa: [-1, -6, -18]}
