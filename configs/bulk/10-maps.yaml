# Labels for terfenol-d-bulk (docs/design.md). Maps, which stand for columns along z.
store: runs/bulk
seed: 110
structures:
  generate: {count: 250, grid: [36, 36, 1], grains: [12, 120], texture: mixed, cell_um: 10}
fields_kA_m: [0, 5, 13, 28, 60, 150, 400]
sweep: {stress_mpa: [0, -6.5, -21]}
