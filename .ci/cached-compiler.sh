#!/usr/bin/env bash
# A compiler launcher for CMake. The sanitizers' build folders hold the same unsanitized simulator as the plain
# one, and with ccache it is compiled once. The settings are here since a build folder outlives .ci/run.
command -v ccache >/dev/null || exec "$@"
checkout=${BASH_SOURCE[0]%/.ci/*}
export CCACHE_DIR=$checkout/.deps/ccache CCACHE_MAXSIZE=500M
export CCACHE_BASEDIR=$checkout # relative paths are the same from each build folder
export CCACHE_DEPEND=1          # no run of the preprocessor on a miss
exec ccache "$@"
