#!/usr/bin/env bash
# What launch/tpu.sh runs on each worker: install | run COMMAND... | stop
set -euo pipefail
cd "$(dirname "$0")/.."
mkdir -p job

running() { ! flock --nonblock job/lock true; }

case $1 in
  install) # The TPU images' own Python is too old.
    python3 -m pip install --quiet --user uv
    [[ -d .venv ]] || python3 -m uv venv --python "$(<.python-version)" .venv
    python3 -m uv pip install --quiet --python .venv --constraint constraints.txt --editable ".[train,tpu]"
    ;;
  run) # The job outlives a dropped connection. gcloud then sends the command again, which attaches to it.
    shift
    if ! running; then
      echo "$*" >job/command
      rm -f job/status
      : >job/log
      exec 9>job/lock
      flock 9
      # shellcheck disable=SC2016
      setsid bash -c '"$@" & echo $! >job/pid; wait $!; echo $? >job/status' job "$@" </dev/null >>job/log 2>&1 &
      echo $! >job/parent
      exec 9>&-
    elif [[ $(<job/command) != "$*" ]]; then
      echo "This worker is busy with: $(<job/command)" >&2
      exit 1
    fi
    tail --pid="$(<job/parent)" --lines=+1 --follow --sleep-interval=0.2 job/log
    exit "$(cat job/status || echo 255)"
    ;;
  stop)
    if running; then kill -TERM "$(<job/pid)"; fi
    ;;
esac
