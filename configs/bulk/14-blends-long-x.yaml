# Labels for terfenol-d-bulk (docs/design.md). Sharp fibres side by side, as in drawn rod.
store: runs/bulk
seed: 114
structures:
  generate: {count: 250, grid: 14, grains: [2, 80], elongation: 5, elongation_axis: x, texture: blend, fibre_axis: x, spread_deg: 6, cell_um: 10}
fields_kA_m: [0, 8, 21, 47, 100, 220, 400]
sweep: {stress_mpa: [-2, -9, -30]}
