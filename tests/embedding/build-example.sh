#!/usr/bin/env bash
# Usage: build-example.sh find_package|FetchContent CMAKE BUILD_FOLDER NVCC [CMAKE_OPTION]...
# Builds examples/site outside the checkout, as a site would, and runs the main job from it.
set -euo pipefail
way=$1 cmake=$2 build=$3 nvcc=$4
shift 4
checkout=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# The project as it was released must keep working unchanged, so one of the two ways builds that.
example=examples/site
[[ $way != find_package ]] || example=tests/data/released/5d0be1b/example
cp -r "$checkout/$example" "$work/source"
cd "$work"

if [[ $way == find_package ]]; then
  "$cmake" --install "$build" --prefix first >/dev/null
  mv first "moved tree"
  set -- "$@" "-Dgpuvet_ROOT=$work/moved tree"
else
  # Of the files as they stand, committed or not.
  git=(git --git-dir=repository --work-tree="$checkout" -c user.name=test -c user.email=test@localhost)
  "${git[@]}" init --quiet --initial-branch=main
  "${git[@]}" add --all
  "${git[@]}" commit --quiet --message=test
  set -- "$@" "-DGPUVET_GIT_URL=file://$work/repository"
  [[ ${GPUVET_TEST_COMPILE_ALL:-} ]] ||
    set -- "$@" "-DCMAKE_CXX_COMPILER_LAUNCHER=$checkout/tests/embedding/reuse-object.sh;$build"
fi
"$cmake" -S source -B build --log-level=WARNING "-DGPUVET_NVCC=$nvcc" "$@"
"$cmake" --build build --parallel 2 >log || { tail -n 60 log && exit 1; }

echo '{"preset": "dgx-a100", "gpus": 2}' >node.json
bare=(env -i "PATH=/usr/bin:/bin:$(dirname "$(realpath "$build/libexec/gpuvet/apptainer")")" "HOME=$work")
"${bare[@]}" build/sitevet run --simulate node.json --level quick --gpu-flag both --require 'site.*' --require nccl
"${bare[@]}" build/train --simulate node.json | grep 'training on 2 GPUs'

status=0
"${bare[@]}" build/sitevet run --simulate node.json --only site.saxpy --fault sm-wrong:gpu=1,sm=5 >said || status=$?
((status == 1))
grep '^error site.saxpy: gpu1' said
