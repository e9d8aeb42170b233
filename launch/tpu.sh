#!/usr/bin/env bash
# Runs ttig on a Cloud TPU VM slice.
#
#   launch/tpu.sh [--dry-run] create | setup | stop | delete
#   launch/tpu.sh [--dry-run] run TTIG_ARGUMENTS...        on every worker, once
#   launch/tpu.sh [--dry-run] supervise TTIG_ARGUMENTS...  create, set up and run, again after each preemption
#
#   TPU_NAME, ZONE  required
#   TPU_TYPE        v5litepod-8
#   TPU_RUNTIME     v2-alpha-tpuv5-lite, which must suit the type
#   SPOT            true; false rents a slice that is not preempted
#   XLA_CACHE       a gs:// folder, which saves compiling after each preemption
#   RETRY_SECONDS   60
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"
(($#)) || usage
: "${TPU_NAME:?names the slice}" "${ZONE:?names its zone, such as us-west4-a}"

readonly MAX_FAILED_CREATIONS=60
readonly SIGTERM_STATUS=143 LOST_HOST_STATUS=75 SSH_STATUS=255 ABORT_STATUS=134

tpu() { run gcloud compute tpus tpu-vm "$@" --zone="$ZONE"; }

on_workers() { tpu ssh "$TPU_NAME" --worker=all --quiet --command="$1"; }

# To reach several workers, gcloud needs its key in an ssh agent. Without the key, it would stop to ask for a passphrase.
load_key() {
  local key=~/.ssh/google_compute_engine
  if $dry_run || ssh-add -T "$key.pub" 2>/dev/null; then return; fi
  if [[ ! -f $key ]]; then
    mkdir -p "${key%/*}"
    ssh-keygen -q -t rsa -b 3072 -N '' -f "$key"
  fi
  eval "$(ssh-agent -s)" >/dev/null # An agent of our own, which ends with this script.
  trap 'ssh-agent -k >/dev/null' EXIT
  SSH_ASKPASS=false SSH_ASKPASS_REQUIRE=force ssh-add -q "$key" </dev/null && return
  echo "$key has a passphrase. First run: ssh-add $key" >&2
  return 1
}

create() {
  local flags=(--accelerator-type="${TPU_TYPE:-v5litepod-8}" --version="${TPU_RUNTIME:-v2-alpha-tpuv5-lite}")
  if [[ ${SPOT:-true} == true ]]; then flags+=(--spot); fi
  tpu create "$TPU_NAME" "${flags[@]}"
}

# Sends this checkout's code and configs, committed or not.
setup() {
  local archive status=0
  archive=$(mktemp)
  run tar -czf "$archive" -C "$(dirname "$0")/.." --exclude=__pycache__ \
    ttig configs launch .python-version setup.cfg pyproject.toml constraints.txt README.md LICENSE &&
    tpu scp "$archive" "$TPU_NAME:ttig.tar.gz" --worker=all --quiet &&
    on_workers 'mkdir -p ttig && tar -xzf ttig.tar.gz -C ttig && ttig/launch/tpu_worker.sh install' || status=$?
  rm "$archive"
  return "$status"
}

run_ttig() {
  local cache=()
  if [[ -n ${XLA_CACHE-} ]]; then cache=("JAX_COMPILATION_CACHE_DIR=$XLA_CACHE"); fi
  on_workers "$(quoted ttig/launch/tpu_worker.sh run env ${cache[@]+"${cache[@]}"} .venv/bin/ttig "$@" --distributed)"
}

# Prints nothing if there is no such slice.
state() {
  if $dry_run; then return; fi
  tpu list --format='value(name.basename(),state)' | awk -v name="$TPU_NAME" '$1 == name { print $2 }'
}

supervise() {
  local now status failed_creations=0 interruptions=0
  while true; do
    now=$(state) || now=UNREACHABLE
    case $now in
      "")
        if ! create; then
          ((++failed_creations < MAX_FAILED_CREATIONS)) || return 1
          sleep "${RETRY_SECONDS:-60}"
          continue
        fi
        failed_creations=0 interruptions=0
        ;;
      READY) ;;
      PREEMPTED | TERMINATED) # A Spot slice cannot be restarted.
        tpu delete "$TPU_NAME" --quiet || sleep "${RETRY_SECONDS:-60}"
        continue
        ;;
      STOPPED)
        echo "$TPU_NAME was stopped. Start or delete it." >&2
        return 1
        ;;
      *)
        echo "Waiting: $TPU_NAME is $now." >&2
        sleep "${RETRY_SECONDS:-60}"
        continue
        ;;
    esac
    status=0
    setup && run_ttig "$@" || status=$?
    if ((status == 0)); then break; fi
    sleep "${RETRY_SECONDS:-60}" # The state lags behind a preemption.
    if [[ $(state) == READY ]]; then
      case $status in
        "$LOST_HOST_STATUS" | "$SSH_STATUS" | "$ABORT_STATUS") ((++interruptions < 3)) && continue ;;
        "$SIGTERM_STATUS") echo "It was stopped, and has saved." >&2 ;;
      esac
      echo "Giving up with status $status. $TPU_NAME still exists, and costs money until it is deleted." >&2
      return "$status"
    fi
  done
  echo "Finished. $TPU_NAME costs money until it is deleted." >&2
}

case $1 in
  create) create ;;
  setup) load_key; setup ;;
  run) (($# > 1)) || usage; run_ttig "${@:2}" ;;
  supervise) (($# > 1)) || usage; load_key; supervise "${@:2}" ;;
  stop) on_workers 'ttig/launch/tpu_worker.sh stop' ;;
  delete) tpu delete "$TPU_NAME" --quiet ;;
  *) usage ;;
esac
