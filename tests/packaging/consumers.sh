#!/usr/bin/env bash
# Adopts convguard in each documented way, outside the checkout, and runs the result on the simulator.
#
#   consumers.sh BUILD_FOLDER
set -euo pipefail
build=$(readlink -f "${1:?usage: consumers.sh BUILD_FOLDER}")
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=scripts/setup.sh
source scripts/setup.sh
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

example=$checkout/examples/first_convolution.cpp
quick=$checkout/tests/packaging/versions.cpp

# A consumer finds an installed CUDA and cuDNN by itself, but has to be told of fetched ones.
mapfile -t as_a_user < <(sed -nE 's/^(cuDNN_ROOT|CUDAToolkit_ROOT):[A-Z]+=/-D\1=/p' "$build/CMakeCache.txt")
as_a_user+=(-G Ninja -DCMAKE_DISABLE_FIND_PACKAGE_{Catch2,CLI11,nlohmann_json,benchmark}"=ON")

simulate() { quietly "$build/bin/convguard-sim" -- "$@"; }

check_installs_nothing() {
  quietly cmake --install "$work/$1/build" --prefix "$work/$1/prefix"
  [[ ! -e $work/$1/prefix ]] || die "$1 installs our files with its own"
}

# consume NAME SOURCE CMAKE_ARGUMENT...: builds and runs SOURCE with the headers alone.
consume() {
  local project=$work/$1
  say "Consumer: $1"
  cp -r tests/packaging/consumer "$project"
  cp "$2" "$project/main.cpp"
  quietly cmake -S "$project" -B "$project/build" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DCMAKE_CXX_FLAGS=-DCONSUMER_FLAG \
    "${as_a_user[@]}" "${@:3}"
  quietly cmake --build "$project/build"
  simulate "$project/build/consumer"

  local objects commands
  objects=$(find "$project/build" -path '*.dir/*' -name '*.o')
  [[ $objects != *$'\n'* ]] || die "$1 compiled more than its own file: $objects"

  commands=$(grep '"command"' "$project/build/compile_commands.json")
  grep -q -- '-DCONSUMER_FLAG .*implementation[.]cpp' <<<"$commands" || die "$1 kept its flags from the library"
  [[ ! $commands =~ \ -(W|O|fsanitize) ]] || die "$1 inherited our flags: $commands"
  if grep -iE '^(Catch2|CLI11|nlohmann_json|benchmark)_' "$project/build/CMakeCache.txt"; then
    die "$1 looked for our test or tool libraries"
  fi
  check_installs_nothing "$1"
}

# consume_compiled NAME: builds and runs all of that consumer that links convguard::compiled. Once for a
# subproject and once for a package is enough, since the other routes read the same CMake files.
consume_compiled() {
  local objects program
  quietly cmake --build "$work/$1/build" --target programs --parallel "$jobs"
  for program in "$work/$1"/build/programs/with_*; do simulate "$program"; done
  objects=$(find "$work/$1/build" -name implementation.cpp.o)
  [[ -f $objects ]] || die "$1 did not compile the library exactly once: $objects"
  if nm "$work/$1/build/programs/with_compiled" | grep -E ' (cudnn|convguard)(Get|Find)?Convolution'; then
    die "$1 links the drop-ins into a program that calls none"
  fi
  check_installs_nothing "$1"
}

say "Archive"
quietly cpack --config "$build/CPackConfig.cmake" -B "$work/cpack"
mkdir "$work/unpacked"
tar -xf "$work"/cpack/convguard-*.tar.gz -C "$work/unpacked" --strip-components 1
[[ -f $work/unpacked/share/convguard/gpus/h100.json ]] || die "the archive lacks the device descriptions"
if grep -rlF "$checkout" "$work/unpacked/share/cmake"; then die "the package refers to the checkout"; fi
for tool in "$work"/unpacked/bin/*; do
  [[ ! -e $tool ]] || quietly "$tool" --help
done
mv "$work/unpacked" "$work/moved archive"
consume archive "$example" "-DCMAKE_PREFIX_PATH=$work/moved archive"

say "Consumer: a project without C++"
quietly cmake -S tests/packaging/c_only -B "$work/c_only" "${as_a_user[@]}" "-DCMAKE_PREFIX_PATH=$work/moved archive"

# A repository of the working tree, so that changes are tested before they are committed.
repository=$work/repository
git init --quiet --initial-branch main "$repository"
git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$repository"
git -C "$repository" add --all
git -C "$repository" -c user.name=test -c user.email= -c commit.gpgsign=false commit --quiet --message snapshot
consume FetchContent "$quick" "-Dconvguard_git_url=file://$repository"
consume_compiled FetchContent
consume add_subdirectory "$quick" "-Dconvguard_folder=$repository"

say "Consumers that open cuDNN"
opens_cudnn() {
  local project=$work/$1-opens
  cp -r tests/packaging/consumer "$project"
  cp "$example" "$project/main.cpp"
  quietly cmake -S "$project" -B "$project/build" -DCONVGUARD_OPEN_CUDNN=ON "${as_a_user[@]}" "$2"
  quietly cmake --build "$project/build"
  if readelf -d "$project/build/consumer" | grep 'NEEDED.*cudnn'; then die "$1 links cuDNN"; fi
  simulate "$project/build/consumer"
}
opens_cudnn archive "-DCMAKE_PREFIX_PATH=$work/moved archive" &
opens_cudnn add_subdirectory "-Dconvguard_folder=$repository"
wait $!

say "Without ICU, the doctor and convguard-exec are still built"
quietly cmake -S "$repository" -B "$work/no-icu" -G Ninja -DCMAKE_DISABLE_FIND_PACKAGE_ICU=ON
quietly ninja -C "$work/no-icu" -n convguard-doctor convguard-exec convguard_preload

say "A plain install, without the test libraries"
quietly cmake -S "$repository" -B "$work/plain" "${as_a_user[@]}"
quietly cmake --install "$work/plain" --prefix "$work/prefix"
mv "$work/prefix" "$work/installed"
rm -rf "$repository" "$work/plain"
cuda=()
if have nvcc; then cuda=(-Dwith_cuda=ON); else say "No nvcc: leaving out the CUDA program"; fi
consume install "$quick" "-DCMAKE_PREFIX_PATH=$work/installed" "${cuda[@]}"
consume_compiled install

say "Consumer: pkg-config"
flags=$(PKG_CONFIG_PATH=$work/installed/share/pkgconfig pkg-config --cflags --libs convguard)
read -ra flags <<<"$flags"
"${CXX:-c++}" -std=c++17 "$quick" "${flags[@]}" -o "$work/pkg-config"
simulate "$work/pkg-config"
