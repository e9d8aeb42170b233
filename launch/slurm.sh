#!/usr/bin/env bash
# Submits ttig to Slurm, with one process for each GPU. Before its time runs out, the job saves and requeues itself.
#
#   launch/slurm.sh [--dry-run] TTIG_ARGUMENTS...
#
#   NODES          2
#   GPUS_PER_NODE  8
#   CPUS_PER_GPU   8
#   TIME           24:00:00
#
# The job inherits this shell's environment, so activate ttig's first. sbatch itself reads SBATCH_PARTITION,
# SBATCH_ACCOUNT and the like.
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"
(($#)) || usage

gpus=${GPUS_PER_NODE:-8} cpus=${CPUS_PER_GPU:-8}
# Since Slurm 22.05, srun does not inherit --cpus-per-task. Status 143 means that ttig saved after SIGTERM.
script="#!/usr/bin/env bash
$(quoted srun --kill-on-bad-exit=1 --cpus-per-task="$cpus" ttig "$@" --distributed)
status=\$?
if ((status == 143)); then scontrol requeue \"\$SLURM_JOB_ID\"; fi
exit \"\$status\""

run_with_input "$script" sbatch --job-name=ttig --nodes="${NODES:-2}" --ntasks-per-node="$gpus" \
  --gpus-per-node="$gpus" --cpus-per-task="$cpus" --time="${TIME:-24:00:00}" \
  --signal=TERM@180 --requeue --open-mode=append
