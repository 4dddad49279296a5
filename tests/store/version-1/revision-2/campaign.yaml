store: store
seed: 3
structures:
  generate: {count: 3, grid: 6, grains: [3, 6], texture: fibre, spread_deg: 10}
fields_kA_m: [1000, 400]
solver: {cell_nm: 4}
cluster: {kind: local, workers: 1}
