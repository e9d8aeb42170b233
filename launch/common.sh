# shellcheck shell=bash
# What the launchers share. Sourcing it takes a leading --dry-run off their arguments.

dry_run=false
if [[ ${1-} == --dry-run ]]; then
  dry_run=true
  shift
fi

# Prints its arguments as one line that bash reads back unchanged.
quoted() {
  local line
  printf -v line '%q ' "$@"
  printf '%s' "${line% }"
}

# Runs a command, or in a dry run prints it.
run() {
  if $dry_run; then printf '%s\n' "$(quoted "$@")"; else "$@"; fi
}

# Runs a command with a text as its input, or in a dry run prints both.
run_with_input() {
  local input=$1
  shift
  if $dry_run; then printf "%s <<'END'\n%s\nEND\n" "$(quoted "$@")" "$input"; else "$@" <<<"$input"; fi
}

# Prints the comment at the top of the launcher.
usage() {
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&2
  exit 2
}
