#!/bin/bash
# Runs a campaign with a `learn` section. The driver runs in this job, and each round is trained
# with a DDP rank on each of its tasks. The cases are solved where the file's `cluster` says.
#
#   sbatch jobs/learn.sh CONFIG.yaml [--retry-failed]
#   sbatch --nodes=2 --ntasks-per-node=4 --gpus-per-node=4 jobs/learn.sh CONFIG.yaml
#
# Warned of the wall time, it saves what is done and ends with status 1; submit it again to go on.
#
#SBATCH --job-name=polyhpc-learn
#SBATCH --ntasks-per-node=2
#SBATCH --mem-per-cpu=4G
#SBATCH --time=1-00:00:00
#SBATCH --signal=B:USR1@120

set -euo pipefail
# Slurm runs a copy of this script, so look for the checkout here, and then around the original.
home=${POLYHPC_HOME:-${SLURM_SUBMIT_DIR:?submit this script with sbatch}}
[[ -f $home/jobs/environment.sh ]] || home=$(squeue -hj "$SLURM_JOB_ID" -o %o | sed -n '1s|/jobs/[^/]*\.sh.*||p')
# The driver calls sbatch and srun, which an image lacks.
unset POLYHPC_IMAGE
source "$home/jobs/environment.sh"
exec polyhpc launch-campaign --train-with-srun "$@"
