# Labels for terfenol-d-bulk (docs/design.md). Enough grains for the box not to matter.
store: runs/bulk
seed: 112
structures:
  generate: {count: 40, grid: 28, grains: [400, 1200], texture: mixed, cell_um: 10}
fields_kA_m: [0, 6, 17, 36, 66, 145, 400]
sweep: {stress_mpa: [-0.5, -8.5, -24]}
