# Labels for terfenol-d-bulk (docs/design.md). Long grains, along any axis.
store: runs/bulk
seed: 106
structures:
  generate: {count: 300, grid: 18, grains: [12, 150], elongation: 5, texture: mixed, cell_um: 10}
fields_kA_m: [0, 5, 15, 35, 75, 170, 400]
sweep: {stress_mpa: [0, -9, -27]}
