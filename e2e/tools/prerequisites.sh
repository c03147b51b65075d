#!/bin/sh
# Names everything that the lab can't install for itself, before any long step begins.
set -eu

status=0
missing() {
    echo "Missing: $1" >&2
    status=1
}

command -v cargo >/dev/null || missing "cargo. Install Rust, for example with rustup."
command -v cc >/dev/null || missing "cc. Install a C compiler (build-essential on Debian and Ubuntu)."
if ! command -v python3 >/dev/null; then
    missing "python3. Install Python 3.10 or later, with python3-venv."
elif ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
    missing "Python 3.10 or later. python3 is $(python3 --version)."
elif ! python3 -c 'import ensurepip, venv' 2>/dev/null; then
    missing "python3-venv. Install it with your system's package manager."
fi
exit "$status"
