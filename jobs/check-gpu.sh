#!/bin/bash
# Checks that polyhpc works on this cluster's GPUs, and times it. Run `make cuda` first.
#
#   sbatch --partition=gpu jobs/check-gpu.sh [FLAGS OF polyhpc check-gpu...]
#
# The table goes to the job's output file. Its CPUs compile the kernels.
#
#SBATCH --job-name=polyhpc-check-gpu
#SBATCH --ntasks=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=4G
#SBATCH --time=00:20:00

set -euo pipefail
# Slurm runs a copy of this script, so look for the checkout here, and then around the original.
home=${POLYHPC_HOME:-${SLURM_SUBMIT_DIR:?submit this script with sbatch}}
[[ -f $home/jobs/environment.sh ]] || home=$(squeue -hj "$SLURM_JOB_ID" -o %o | sed -n '1s|/jobs/[^/]*\.sh.*||p')
source "$home/jobs/environment.sh"

exec "${RUN[@]}" polyhpc check-gpu "$@"
