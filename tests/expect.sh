# shellcheck shell=bash
# For tests that run whole programs. What the last one printed is in $scratch/out and $scratch/err.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset CONVGUARD_REPORT_FILE

fail() {
  echo "FAILED: $*"
  cat "$scratch/out" "$scratch/err"
  exit 1
}

# expect STATUS COMMAND...
expect() {
  local status=0
  "${@:2}" >"$scratch/out" 2>"$scratch/err" || status=$?
  ((status == $1)) || fail "${*:2} exited with $status, not $1"
}
# shows COUNT PATTERN FILE
shows() { [[ $(grep -c -- "$2" "$scratch/$3") == "$1" ]] || fail "$3 does not show '$2' $1 times"; }
quiet() { [[ ! -s $scratch/err ]] || fail "something was printed"; }
