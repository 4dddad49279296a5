# Labels for terfenol-d-bulk (docs/design.md). Maps, which stand for columns along z.
store: runs/bulk
seed: 111
structures:
  generate: {count: 120, grid: [64, 64, 1], grains: [100, 500], texture: mixed, cell_um: 10}
fields_kA_m: [0, 7, 20, 43, 90, 200, 400]
sweep: {stress_mpa: [-2.5, -11, -30]}
