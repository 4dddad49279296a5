#!/bin/bash
# Train a model, with each task a DDP rank. Submit it again to resume from the last checkpoint.
#
#   sbatch jobs/train.sh [STORE [RUN [FLAGS OF polyhpc train...]]]
#   sbatch --nodes=2 --ntasks-per-node=4 --gpus-per-node=4 jobs/train.sh runs/paper runs/model
#
# By default the store is the one that jobs/simulate.sh fills by default, and the run runs/model.
#
#SBATCH --job-name=polyhpc-train
#SBATCH --ntasks-per-node=2
#SBATCH --time=04:00:00
set -euo pipefail
home=${POLYHPC_HOME:-${SLURM_SUBMIT_DIR:?submit this script with sbatch}}
[[ -f $home/jobs/environment.sh ]] || home=$(squeue -hj "$SLURM_JOB_ID" -o %o | sed -n '1s|/jobs/[^/]*\.sh.*||p')
source "$home/jobs/environment.sh"

srun --kill-on-bad-exit "${RUN[@]}" \
    polyhpc train "${1:-runs/demo}" --output "${2:-runs/model}" "${@:3}"
