# The effective stiffness of Galfenol polycrystals, as labels to learn (docs/learning.md).
store: runs/stiffness
seed: 1
structures:
  generate: {count: 500, grid: 20, grains: [12, 200], texture: mixed, cell_um: 10}
solver: {method: stiffness, material: galfenol}
