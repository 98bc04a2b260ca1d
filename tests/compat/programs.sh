#!/usr/bin/env bash
# Whole programs, by themselves and under the preload.
#
#   programs.sh plain PRELOAD PROGRAM               on a device
#   programs.sh drop-ins - PROGRAM                  on a device
#   programs.sh example PRELOAD BEFORE SOURCES      on a device
#   programs.sh faults PRELOAD PROGRAM SIMULATOR
#   programs.sh releases PRELOAD PROGRAM SIMULATOR FOLDER CUDA_MAJOR
#   programs.sh plug-in PRELOAD HOST PLUG_IN
set -euo pipefail
mode=$1 preload=$2 program=$3
# shellcheck source=tests/expect.sh
source "$(dirname "${BASH_SOURCE[0]}")/../expect.sh"
preloaded() { LD_PRELOAD="$preload${LD_PRELOAD:+:$LD_PRELOAD}" "$@"; }

case $mode in
  plain)
    for mistake in workspace algorithm; do
      for beta in 0 1; do
        expect 1 "$program" $mistake $beta
        shows 1 '^cudnnConvolutionForward gave' out
        expect 0 preloaded "$program" $mistake $beta
        shows 1 '^right$' out
        quiet
      done
    done

    expect 1 preloaded "$program" shape 0
    shows 1 'gave 20[0-9][0-9]$' out
    shows 1 'y is 2x8x9x10.*invalid-problem' err # once, for three calls
    for _ in 1 2; do CONVGUARD_REPORT_FILE=$scratch/log.jsonl expect 1 preloaded "$program" shape 0; done
    quiet
    shows 2 '^{.*"cause": *"invalid-problem".*}$' log.jsonl
    CONVGUARD_REPORT_FILE=$scratch/log.txt expect 1 preloaded "$program" shape 0
    shows 1 'to fix.*2x8x10x10' log.txt
    CONVGUARD_REPORT_FILE=$scratch/no/such/folder expect 1 preloaded "$program" shape 0
    shows 2 'invalid-problem\|cannot write to CONVGUARD_REPORT_FILE' err
    ;;
  drop-ins)
    expect 1 "$program" shape 0
    quiet
    CONVGUARD_REPORT_FILE=$scratch/log.txt expect 1 "$program" shape 0
    quiet
    shows 1 'to fix.*2x8x10x10' log.txt
    CONVGUARD_LOG=stderr expect 1 "$program" shape 0
    shows 1 '^ *to fix.*2x8x10x10' err
    ;;
  example)
    expect 1 "$program"
    shows 1 '^batch' out
    expect 0 preloaded "$program"
    shows 2 '^batch' out
    expect 1 diff "$4/legacy_before.c" "$4/legacy_after.c"
    (($(grep -c '^[<>]' "$scratch/out") < 10)) || fail "the two examples differ in 10 lines or more"
    ;;
  faults)
    simulator=$4
    expect 0 preloaded env true # a program without cuDNN
    quiet
    flaky=("$simulator" --fail cudnnCreate=CUDNN_STATUS_INTERNAL_ERROR@1 --fail cudnnCreate=CUDNN_STATUS_INTERNAL_ERROR@2)
    expect 1 "${flaky[@]}" -- "$program" none 1
    expect 0 preloaded "${flaky[@]}" -- "$program" none 1
    quiet
    expect 1 preloaded "$simulator" --driver none -- "$program" none 0
    shows 1 'cudnnCreate.* gave 1001' out
    shows 1 'no-driver' err
    broken=("$simulator" --fail cudnnConvolutionForward=CUDNN_STATUS_EXECUTION_FAILED)
    expect 0 preloaded "${broken[@]}" -- "$program" none 0
    quiet
    expect 1 preloaded "${broken[@]}" -- "$program" none 1
    shows 1 'output *undefined' err
    ;;
  releases)
    libraries=("$5"/*-cu"$6"/nvidia/cudnn/lib)
    [[ -d ${libraries[0]} ]] || { echo "needs further cuDNN releases: run scripts/fetch-cudnn-releases.sh" && exit 4; }
    for folder in "${libraries[@]}"; do
      LD_LIBRARY_PATH=$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} expect 0 preloaded "$4" -- "$program" workspace 1
      shows 1 '^right$' out
      quiet
    done
    ;;
  plug-in)
    expect 0 "$program" "$4"
    expect 0 preloaded "$program" "$4"
    quiet
    ;;
  *) exit 2 ;;
esac
