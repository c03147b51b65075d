#!/bin/sh
# Runs fuzz targets under cargo-fuzz. The arguments are the seconds for each, and a target, by default all.
set -eu
seconds=$1
targets=${2:-}
cd "$(dirname "$0")/../.."

command -v c++ >/dev/null || { echo "Missing: c++. libFuzzer needs a C++ compiler." >&2 && exit 1; }
tools=${SAKEY_TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/provider-sakey}/cargo-fuzz
cargo install cargo-fuzz --version '^0.13' --locked --debug --quiet --root "$tools"
fuzz=$tools/bin/cargo-fuzz

# Our code has no `unsafe` for a sanitizer to watch, and without one the stable toolchain will do.
for target in ${targets:-$("$fuzz" list)}; do
    "$fuzz" run --dev --sanitizer none --features targets "$target" -- \
        -max_total_time="$seconds" -timeout=10 -verbosity=0 -print_final_stats=1
done
