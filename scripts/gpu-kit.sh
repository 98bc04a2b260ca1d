#!/usr/bin/env bash
# Makes the kit that tests and times convguard on a machine with a GPU. See docs/gpu.md.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/setup.sh
source scripts/setup.sh

(($# == 0)) || die "./run gpu-kit takes no options"
configure
build gpu-kit

kit=$build_dir/gpu-kit
rm -rf "$kit"
quietly cmake --install "$build_dir" --component gpu-kit --prefix "$kit" --strip
find_test_data
for name in deepbench_conv.csv onnx licenses; do
  [[ -n ${CONVGUARD_TEST_DATA:-} && -e $CONVGUARD_TEST_DATA/$name ]] || continue
  mkdir -p "$kit/data"
  cp -R --no-preserve=mode "$CONVGUARD_TEST_DATA/$name" "$kit/data"
done
say "Made $kit ($(du -sm "$kit" | cut -f1) MiB). Copy that folder anywhere, and start: run --out FOLDER"
