#!/usr/bin/env bash
# Whole programs, by themselves and under convguard-exec.
#
#   programs.sh MODE BIN_FOLDER CUDNN_FOLDER RELEASES_FOLDER CUDA_MAJOR
# shellcheck disable=SC2016 # inner shells expand these
set -euo pipefail
mode=$1 bin=$2
# shellcheck source=tests/expect.sh
source "$(dirname "${BASH_SOURCE[0]}")/../expect.sh"
guard=("$bin/convguard-exec" --quiet --) simulator=("$bin/convguard-sim" --) plain=$bin/compat_plain
endings=$bin/exec_endings stand_ins=$bin/../lib/stand-ins

# unchanged STATUS COMMAND...
unchanged() {
  expect "$@"
  cat "$scratch/out" "$scratch/err" >"$scratch/alone"
  expect "$1" "${guard[@]}" "${@:2}"
  cat "$scratch/out" "$scratch/err" | diff "$scratch/alone" - || fail "${*:2} prints something else under the guard"
}
# The libraries that a command starts, one in each line.
started_by() { LD_DEBUG=files "$@" 2>&1 | sed -n 's/.*calling init: //p' | xargs -d '\n' realpath | sort -u; }

case $mode in
  launcher)
    expect 0 "$bin/convguard-exec" --help
    shows 1 '^usage' out
    expect 2 "$bin/convguard-exec"
    expect 2 "$bin/convguard-exec" --verfy -- true
    shows 1 'no option --verfy' err
    expect 127 "${guard[@]}" no-such-program
    expect 126 "${guard[@]}" /etc/passwd
    expect 0 "$bin/convguard-exec" printf '%s\n' --verify 'two words'
    shows 2 '^--verify$\|^two words$' out

    # Children are guarded, and a second guard changes nothing.
    expect 1 "${simulator[@]}" sh -c '"$0" workspace 0' "$plain"
    expect 0 "${simulator[@]}" "${guard[@]}" "${guard[@]}" sh -c '"$0" workspace 0 && "$0" algorithm 1' "$plain"
    shows 2 '^convguard: cudnnConvolutionForward failed' err

    mkdir -p "$scratch/a b"/{bin,lib}
    cp "$bin/convguard-exec" "$scratch/a b/bin"
    expect 125 "$scratch/a b/bin/convguard-exec" true
    cp "$bin/../lib/libconvguard_preload.so" "$scratch/a b/lib"
    expect 0 "${simulator[@]}" "$scratch/a b/bin/convguard-exec" "$plain" workspace 0

    CONVGUARD_LOG=$scratch/log.jsonl expect 0 "${simulator[@]}" "${guard[@]}" "$plain" none 0
    quiet
    expect 0 "$bin/convguard" plan --gpu h100 --replay "$scratch/log.jsonl"
    shows 1 'x 2x8x12x12' out
    CONVGUARD_GUARD_QUERIES=perhaps expect 0 "${simulator[@]}" "${guard[@]}" "$endings" falls-back-itself
    shows 1 '^convguard.*CONVGUARD_GUARD_QUERIES' err
    CONVGUARD_VERIFY=perhaps expect 0 "${simulator[@]}" "${guard[@]}" "$plain" none 0
    shows 1 '^convguard.*CONVGUARD_VERIFY' err
    ;;
  harmless)
    unchanged 7 sh -c 'echo out; echo err >&2; exit 7'
    unchanged 0 python3 -c 'import subprocess as s; print([s.call(["sh", "-c", f"kill -{n} $$"]) for n in (2, 9, 15)])'
    unchanged 0 python3 -c 'import subprocess as s, sys; print(s.call([sys.executable, "-c", "import os; os.abort()"]))'
    unchanged 0 grep -E '^(Sig(Blk|Ign|Cgt)|Threads)' /proc/self/status
    unchanged 0 "$bin/exec_lookups"
    LD_BIND_NOW=1 unchanged 0 "$bin/exec_lookups"

    ours=$(realpath "$bin/../lib/libconvguard_preload.so")
    # added N COMMAND...: with the guard after the first N words.
    added() { comm -3 <(started_by "${@:2}") <(started_by "${@:2:$1}" "${guard[@]}" "${@:$1+2}") | grep -v /libm.so; }
    [[ $(added 0 /bin/true) == $'\t'"$ours" ]] || fail "a program without CUDA loads $(added 0 /bin/true)"
    # A real CUDA runtime loads the driver, and the simulated one does not.
    [[ $(added 2 "${simulator[@]}" "$plain" none 0 | grep -v /libcuda.so) == $'\t'"$ours" ]] ||
      fail "a healthy program loads $(added 2 "${simulator[@]}" "$plain" none 0)"
    ;;
  neighbours)
    # A tracer ahead of the guard or behind it, however it finds the next function.
    for lookup in next handle version; do
      for order in '$0:$LD_PRELOAD' '${LD_PRELOAD/:/:$0:}'; do
        traced=(bash -c "LD_PRELOAD=$order exec \"\$@\"" "$stand_ins/libtracer.so")
        # A versioned lookup from behind the guard would pass the simulator by.
        [[ $lookup == version && $order != '$0'* ]] && continue
        TRACER_LOOKUP=$lookup expect 0 "${simulator[@]}" "${guard[@]}" "${traced[@]}" "$plain" workspace 0
        grep -q traced "$scratch/out" || fail "the tracer saw nothing"
      done
    done
    expect 134 "${simulator[@]}" "${guard[@]}" "$endings" aborts-beside-the-loader
    expect 1 "${simulator[@]}" "${guard[@]}" "$endings" python-is-busy "$stand_ins/libtorch_python.so"
    shows 1 'memory-held-by-self' err
    expect 0 "${simulator[@]}" "${guard[@]}" "$endings" forks
    unchanged 0 "$endings" forks-beside-the-loader
    ;;
  musl)
    command -v musl-gcc || { echo "needs musl-gcc" && exit 4; }
    echo 'int main(void) { return 7; }' | musl-gcc -x c - -o "$scratch/child"
    unchanged 7 sh -c '"$0"; exit $?' "$scratch/child"
    ;;
  endings)
    loud=("${simulator[@]}" "$bin/convguard-exec")
    for case in healthy ends-at-once falls-back-itself; do
      expect 0 "${loud[@]}" "$endings" $case
      [[ $(<"$scratch/err") == 'convguard: 1 convolution seen, 0 cured, 0 verified, 0 beyond the guard' ]] || fail "$case"
    done
    expect 0 "${loud[@]}" --verify "$plain" none 0
    shows 1 '3 convolutions seen, 0 cured, 1 verified' err
    expect 0 "${loud[@]}" "$plain" workspace 0
    shows 1 '3 convolutions seen, 3 cured' err
    expect 0 "${loud[@]}" "$bin/exec_test" 'an activation that the ladder lacks*'
    shows 1 '2 beyond the guard: 2 in a graph that does more' err
    expect 0 "${loud[@]}" true
    quiet
    expect 0 "${loud[@]}" "$endings" reuses-stderr "$scratch/data"
    [[ ! -s $scratch/data ]] || fail "the closing line went into the program's file"
    expect 0 python3 -c 'import os, subprocess, sys; r, w = os.pipe(); os.close(r)
sys.exit(subprocess.call(sys.argv[1:], stderr=w))' "${loud[@]}" "$endings" healthy

    for case in unsupported:1 workspace-last:1 workspace-asserts:134; do
      expect "${case#*:}" "$bin/convguard-sim" --free 160MiB -- "${guard[@]}" "$endings" "${case%:*}"
      shows 1 'convguard-exec --guard-queries' err
      expect 0 "$bin/convguard-sim" --free 160MiB -- "$bin/convguard-exec" --guard-queries "$endings" "${case%:*}"
      shows 1 '1 cured' err
    done
    expect 0 "${simulator[@]}" "${guard[@]}" "$endings" survey
    quiet
    expect 1 "${simulator[@]}" "${guard[@]}" "$endings" gives-up-by-itself
    quiet
    expect 1 "${simulator[@]}" "${guard[@]}" "$endings" bf16
    shows 1 'cudnnSetConvolution2dDescriptor refused.*computeType.*CUDNN_DATA_FLOAT' err
    expect 0 "${simulator[@]}" "${guard[@]}" "$endings" bf16-then-f32
    quiet
    ;;
  transcripts)
    TRANSCRIPT=$scratch/alone expect 0 "${simulator[@]}" "$bin/exec_test" '[transcript]'
    TRANSCRIPT=$scratch/guarded expect 0 "${simulator[@]}" "${guard[@]}" "$bin/exec_test" '[transcript]'
    diff "$scratch/alone" "$scratch/guarded" || fail "a program sees something else under the guard"
    for event in '^allocate .* 2 $' '^size . 3' '^plan [35]' '^legacy' '^descriptor 2'; do
      grep -q "$event" "$scratch/alone" || fail "no program has met $event"
    done
    ;;
  operations)
    for folder in "$3" "$4"/*-cu"$5"/nvidia/cudnn/lib; do
      [[ -d $folder ]] || continue
      LD_LIBRARY_PATH=$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} expect 0 "${simulator[@]}" "${guard[@]}" \
        "$bin/exec_test" '[operations],[directions]'
    done
    ;;
  installations)
    # Without the system's libraries, and with a libcudnn that is alone in its folder.
    hidden=(unshare --map-root-user --mount sh -c 'mount --bind /dev/null /etc/ld.so.cache && exec "$@"' sh)
    packages=$scratch/site-packages
    mkdir -p "$packages/program.libs" "$packages/nvidia/cudnn"
    cp "$3/libcudnn.so.9" "$packages/program.libs"
    bundled=("${hidden[@]}" env "LD_LIBRARY_PATH=$packages/program.libs" "${simulator[@]}")
    expect 134 "${bundled[@]}" "$plain" none 0
    expect 134 "${bundled[@]}" "${guard[@]}" "$plain" none 0
    shows 1 'libcudnn_graph.*\[cudnn-incomplete\]' err

    ln -s "$3" "$packages/nvidia/cudnn/lib"
    expect 134 "${bundled[@]}" "$plain" none 0
    expect 0 "${bundled[@]}" "${guard[@]}" "$plain" none 0
    shows 1 "^convguard: cuDNN is loaded whole from $packages/nvidia/cudnn/lib" err

    releases=("$4"/*-cu"$5"/nvidia/cudnn/lib)
    ((${#releases[@]} > 1)) || { echo "needs further cuDNN releases: run scripts/fetch-cudnn-releases.sh" && exit 4; }
    older=${releases[0]} newer=${releases[-1]}
    # As with an RPATH, the program has its own libcudnn, whatever the library path.
    with() { LD_LIBRARY_PATH=$2 "${simulator[@]}" "${guard[@]}" sh -c 'LD_PRELOAD=$LD_PRELOAD:$0 "$@"' "$1/libcudnn.so.9" "${@:3}"; }
    expect 0 with "$newer" "$older" "$plain" workspace 0
    shows 1 "^convguard: cuDNN is loaded whole from $newer" err
    ! started_by with "$newer" "$older" "$plain" workspace 0 | grep -F "$(realpath "$older")" || fail "parts are mixed"
    expect 0 with "$older" "$newer" "$plain" none 0
    quiet
    ;;
  *) exit 2 ;;
esac
