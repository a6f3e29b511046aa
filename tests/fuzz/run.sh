#!/usr/bin/env bash
# Builds the fuzz targets into build/fuzz, with Clang and from the parsers' sources alone, and runs each in turn.
# Usage: run.sh [LIBFUZZER OPTIONS], such as -max_total_time=600. With none, a short run that is the same each time.
set -euo pipefail
cd "$(dirname "$0")/../.."
work=build/fuzz
compiler=(clang++-22 -std=c++20 -O1 -g1 -Isrc "-fsanitize=fuzzer,address,undefined" -fno-sanitize-recover=all)
parsers=(formats/{json,safetensors,npy,npy_descr,python_literals,gguf,detect,header,model_folder} tensor/{layout,dtype} base/{escape,failure,json_string})
targets=(npy safetensors gguf folder)
(($# > 0)) || set -- -seed=1 -runs=30000

rm -rf "$work"
mkdir -p "$work"/{parsers,corpus}
{
  for source in "${parsers[@]}"; do echo "src/$source.cpp -o $work/parsers/${source##*/}.o"; done
  for target in "${targets[@]}"; do echo "tests/fuzz/$target.cpp -o $work/$target.o"; done
} | xargs -P "$(nproc)" -L 1 "${compiler[@]}" -c

for target in "${targets[@]}"; do
  "${compiler[@]}" "$work/$target.o" "$work"/parsers/*.o -o "$work/$target"
  mkdir "$work/corpus/$target"
  "$work/$target" -dict=tests/fuzz/tokens.dict -artifact_prefix="$work/" -timeout=10 "$@" "$work/corpus/$target" \
    "tests/fuzz/seeds/$target" 2>"$work/$target.log" || { tail -n 60 "$work/$target.log" && exit 1; }
  echo "$target: $(grep DONE "$work/$target.log")"
done
