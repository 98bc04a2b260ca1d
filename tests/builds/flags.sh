#!/usr/bin/env bash
# Compiles the headers as users' own flags would have it, with g++ and clang++.
#
#   flags.sh BUILD_DIR
set -euo pipefail
build=$(readlink -f "$1")
cd "$(dirname "${BASH_SOURCE[0]}")"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
includes=(-I../../include -I../../tools/sim/include)
while read -r folder; do includes+=(-isystem "$folder"); done <"$build/nvidia-includes.txt"
mapfile -t libraries <"$build/nvidia-libraries.txt"
for library in "${libraries[@]}"; do libraries+=("-Wl,-rpath,$(dirname "$library")"); done

fail() { echo "flags.sh: $*" >&2 && exit 1; }

check_compiler() {
  local compiler=$1 flags errors
  for flags in -std=c++14 '-std=c++17 -fno-exceptions'; do
    # shellcheck disable=SC2086 # the flags are words
    errors=$(printf '#include <convguard/%s.hpp>\n' convguard compat autotune cache_file dlpack nvtx compat/implementation |
      "$compiler" $flags "${includes[@]}" -fsyntax-only -x c++ - 2>&1 | grep 'error:' || true)
    [[ $errors == *compat.h* && $errors != *$'\n'* ]] || fail "$compiler $flags should give one error, but gives: $errors"
  done
  "$compiler" -std=c++17 -O2 -ffast-math "${includes[@]}" fast_math.cpp "${libraries[@]}" -pthread -ldl -o "$scratch/$compiler"
  "$build/bin/convguard-sim" -- "$scratch/$compiler" || fail "$compiler -ffast-math changes the results"
}

check_compiler g++ &
check_compiler clang++
wait $!

g++ -std=c++17 -O3 "${includes[@]}" -fopt-info-vec-optimized="$scratch/loops" -c callers.cpp -o /dev/null
while IFS=: read -r line call; do
  grep -q "^callers.cpp:$line:.*loop vectorized" "$scratch/loops" || fail "the caller's loop is not optimised in $call"
done < <(grep -n '^AFTER' callers.cpp)
echo "The library behaves the same under each flag."
