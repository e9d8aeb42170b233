#!/usr/bin/env bash
# Starts ttig on this machine's GPUs, in the background, so that it outlives the terminal.
#
#   launch/local.sh [--dry-run] TTIG_ARGUMENTS...
#
#   GPUS  all, or a list such as 0,1
#   LOG   ttig-COMMAND.log, which is appended to
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"
(($#)) || usage

log=${LOG:-ttig-$1.log}
# JAX would otherwise fall back on the CPU, and take most of each GPU's memory from an evaluation job.
command=(nohup env JAX_PLATFORMS=cuda XLA_PYTHON_CLIENT_PREALLOCATE=false)
if [[ ${GPUS:-all} != all ]]; then command+=("CUDA_VISIBLE_DEVICES=$GPUS"); fi
command+=(ttig "$@")

if $dry_run; then
  printf '%s >>%q 2>&1 &\n' "$(quoted "${command[@]}")" "$log"
else
  "${command[@]}" </dev/null >>"$log" 2>&1 &
  printf 'Follow it with: tail -f %q\nMake it save and stop with: kill %d\n' "$log" $!
fi
