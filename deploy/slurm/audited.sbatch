#!/bin/bash
# Audits every task of a job: sbatch deploy/slurm/audited.sbatch python train.py
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=01:00:00
set -u

# `leakledger run` goes after srun, so that it runs beside each task.
srun leakledger run -- "${@:?give the command to audit}"
status=$?

# On each node, this recovers tasks that were killed and delivers what still waits.
srun --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 leakledger flush >&2
exit "$status"
