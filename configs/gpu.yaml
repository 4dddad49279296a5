# The paper's campaign on GPUs, each solving a batch of cases at once. See docs/gpu.md.
#   polyhpc launch-campaign configs/gpu.yaml      or      sbatch jobs/simulate-gpu.sh
store: runs/gpu
seed: 1
structures:
  generate: {count: 492, grid: 64, grains: [12, 297], texture: mixed}
fields_kA_m: [1000, 800, 600, 400, 200]
solver: {cell_nm: 2, device: cuda}
cluster: {kind: local}  # a worker for each GPU

# Or through Slurm. Each job asks for --gres=gpu:PROCESSES unless a directive asks otherwise.
# cluster:
#   kind: slurm
#   queue: gpu
#   jobs: 2
#   processes: 4   # workers, and so GPUs, in each job
#   cores: 32      # the spare ones make structures
#   memory: 128GiB
#   walltime: "01:00:00"
