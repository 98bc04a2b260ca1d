#!/usr/bin/env bash
# Fetches the further cuDNN releases that tests use beside the installed one: an older one, the one that ranked
# engines on a real card, and the newest known. The download is about 1.5 GB and is done once;
# without it those tests are skipped.
#
#   scripts/fetch-cudnn-releases.sh [RELEASE]...
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/setup.sh
source scripts/setup.sh

releases=("$@")
((${#releases[@]})) || releases=(9.18.1 9.24.0 9.29.0)
[[ -f $build_dir/nvidia.txt ]] || configure
[[ $(<"$build_dir/nvidia.txt") =~ CUDA[^0-9]*([0-9]+)\. ]] || die "$build_dir/nvidia.txt names no CUDA version"
cuda_major=${BASH_REMATCH[1]}

mkdir -p "$deps/cudnn-releases"
for release in "${releases[@]}"; do
  folder=$deps/cudnn-releases/$release-cu$cuda_major
  [[ -d $folder ]] || PIP_NO_DEPS=1 pip_fetch "$folder" "nvidia-cudnn-cu$cuda_major==$release.*"
done
