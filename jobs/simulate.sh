#!/bin/bash
# Solves a campaign's missing cases inside this allocation.
#
#   sbatch jobs/simulate.sh [CONFIG.yaml] [--retry-failed]
#   sbatch --nodes=4 --cpus-per-task=64 --time=12:00:00 jobs/simulate.sh configs/paper.yaml
#   sbatch --array=1-16 jobs/simulate.sh configs/paper.yaml
#
# Each task, by default one a node, takes a share of the cases and keeps its CPUs busy with them.
# Warned of the wall time, it saves what is done and ends with status 1; submit it again to go on.
#
#SBATCH --job-name=polyhpc-simulate
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@60

set -euo pipefail
# Slurm runs a copy of this script, so look for the checkout here, and then around the original.
home=${POLYHPC_HOME:-${SLURM_SUBMIT_DIR:?submit this script with sbatch}}
[[ -f $home/jobs/environment.sh ]] || home=$(squeue -hj "$SLURM_JOB_ID" -o %o | sed -n '1s|/jobs/[^/]*\.sh.*||p')
source "$home/jobs/environment.sh"

if [[ ${1:--} == -* ]]; then
    set -- "$home/configs/demo.yaml" "$@"
fi
# The tasks are independent: no MPI joins them, and one that ends early does not end the others.
exec srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --mpi=none --kill-on-bad-exit=0 --wait=0 --label \
    "${RUN[@]}" polyhpc launch-campaign --in-allocation "$@"
