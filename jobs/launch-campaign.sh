#!/bin/bash
# Runs the driver of a `kind: slurm` campaign as a small job of its own, so that it needs no login
# session. The driver submits its workers' jobs, and cancels them when it ends.
#
#   sbatch jobs/launch-campaign.sh CONFIG.yaml [--retry-failed]
#
#SBATCH --job-name=polyhpc-driver
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=2-00:00:00
#SBATCH --signal=B:USR1@120

set -euo pipefail
# Slurm runs a copy of this script, so look for the checkout here, and then around the original.
home=${POLYHPC_HOME:-${SLURM_SUBMIT_DIR:?submit this script with sbatch}}
[[ -f $home/jobs/environment.sh ]] || home=$(squeue -hj "$SLURM_JOB_ID" -o %o | sed -n '1s|/jobs/[^/]*\.sh.*||p')
# The driver calls sbatch, which an image lacks; the file's cluster.python puts workers in one.
unset POLYHPC_IMAGE
source "$home/jobs/environment.sh"
exec polyhpc launch-campaign "$@"
