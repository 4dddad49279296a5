# From nothing to a model of the stroke of Galfenol rods, in one command (docs/rounds.md).
#   polyhpc launch-campaign configs/learn.yaml      or      sbatch jobs/learn.sh configs/learn.yaml
store: runs/galfenol
seed: 1
structures:
  generate: {count: 3000, grid: 12, grains: [30, 100], texture: mixed, cell_um: 100}
fields_kA_m: [0, 2, 4, 6, 9, 14, 40]
solver: {material: galfenol, boundary: free, stress_mpa: -30}

learn:
  run: runs/galfenol-model
  target: stroke
  until_error: 0.008  # the mean error on new structures, as a share of the labels' range
  round: 100          # structures between trainings; `count` is the most that may be solved
  training: {epochs: 50, batch_size: 16}
