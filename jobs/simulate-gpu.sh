#!/bin/bash
# jobs/simulate.sh with GPUs, for a campaign whose solver has `device: cuda`. Run `make cuda` first.
#
#   sbatch jobs/simulate-gpu.sh [CONFIG.yaml]
#   sbatch --partition=gpu --gpus-per-node=4 --cpus-per-task=32 jobs/simulate-gpu.sh
#
# Keep one task on each node. It starts a worker for each GPU, and its CPUs make the structures.
#
#SBATCH --job-name=polyhpc-simulate-gpu
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=4G
#SBATCH --time=01:00:00
#SBATCH --signal=USR1@60

set -euo pipefail
# Slurm runs a copy of this script, so look for the checkout here, and then around the original.
home=${POLYHPC_HOME:-${SLURM_SUBMIT_DIR:?submit this script with sbatch}}
[[ -f $home/jobs/environment.sh ]] || home=$(squeue -hj "$SLURM_JOB_ID" -o %o | sed -n '1s|/jobs/[^/]*\.sh.*||p')
if [[ ${1:--} == -* ]]; then
    set -- "$home/configs/gpu.yaml" "$@"
fi
POLYHPC_HOME=$home exec bash "$home/jobs/simulate.sh" "$@"
