#!/usr/bin/env bash
# Carries the kit elsewhere, and rehearses it there as on a borrowed machine: no network, no checkout, no
# compiler, and, if another release has been fetched, cuDNN in a Python wheel.
#
#   rehearse.sh KIT
set -euo pipefail
checkout=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../..")
away=$(mktemp -d)
trap 'rm -rf "$away"' EXIT

(($(du -sk "$1" | cut -f1) < 40 * 1024)) || { echo "FAILED: the kit is 40 MiB or more" && exit 1; }
! grep -E '\]\([^):#]+[)#]' "$1/README.md" || { echo "FAILED: the kit's README links to a file" && exit 1; }
cp -R "$1" "$away/the kit"
cp "$checkout/tests/kit/judge_rehearsal.py" "$away"
mkdir "$away/tools" "$away/site"
for tool in env dirname readlink; do ln -s "$(command -v $tool)" "$away/tools"; done
ln -s "$(python3 -c 'import sys; print(sys.executable)')" "$away/tools/python3"

# The oldest, since the kit has to run on an older cuDNN than it was built with.
wheels=("$checkout"/.deps/cudnn-releases/*-cu*/)
wheel=${wheels[0]}
[[ -d $wheel ]] || wheel=$away/site
# A build that had to fetch CUDA keeps it in the checkout. The borrowed machine would have its own.
mkdir "$away/deps"

# shellcheck disable=SC2016 # the inner shell expands these
unshare --map-root-user --mount --net bash -euc '
  mount --bind "$2" "$1/site"
  [[ ! -d $3/.deps ]] || mount --bind "$3/.deps" "$1/deps"
  mount -t tmpfs hidden "$3"
  [[ ! -e $3/run ]]
  sites=("$1/site" "$1"/deps/cuda*-cudnn*)
  cd /
  IFS=:
  env -i PATH="$1/tools" PYTHONPATH="${sites[*]}" CONVGUARD_RUN_ON=simulator "$1/the kit/run" --quick --out "$1/out"
  python3 "$1/judge_rehearsal.py" "$1/out" "$1/site"
' rehearse "$away" "$wheel" "$checkout"
