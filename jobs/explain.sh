#!/bin/bash
# Integrated gradients for a whole store, its structures shared among the tasks.
#
#   sbatch jobs/explain.sh [RUN [STORE [FILE.h5 [FLAGS OF polyhpc explain...]]]]
#
# By default the store is the one that jobs/simulate.sh fills by default, and the run runs/model.
#
#SBATCH --job-name=polyhpc-explain
#SBATCH --ntasks-per-node=2
#SBATCH --time=01:00:00
set -euo pipefail
home=${POLYHPC_HOME:-${SLURM_SUBMIT_DIR:?submit this script with sbatch}}
[[ -f $home/jobs/environment.sh ]] || home=$(squeue -hj "$SLURM_JOB_ID" -o %o | sed -n '1s|/jobs/[^/]*\.sh.*||p')
source "$home/jobs/environment.sh"

model=${1:-runs/model}
srun --kill-on-bad-exit "${RUN[@]}" \
    polyhpc explain "$model" "${2:-runs/demo}" --output "${3:-$model/attributions.h5}" "${@:4}"
