#!/usr/bin/env bash
# Prints the path of promtool: yours, or else Debian's, which it first unpacks if need be.
# conda-forge's Prometheus comes without it.
set -euo pipefail

if command -v promtool; then
    exit
fi
folder=${SAKEY_TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/provider-sakey}/promtool

if [[ ! -x $folder/promtool ]]; then
    if ! command -v apt-get >/dev/null; then
        echo "promtool is missing. Install Prometheus, which has it, then run this again." >&2
        exit 1
    fi
    echo "Unpacking promtool into $folder, once." >&2
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    mkdir -p "$work/lists/partial" "$folder"
    # Package lists of its own need no root, and leave the system's alone.
    apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update >&2
    package=prometheus
    if apt-cache -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" show promtool 2>/dev/null | grep -q '^Version'; then
        package=promtool
    fi
    (cd "$work" && "${apt[@]}" download "$package" >&2 && dpkg-deb --extract "$package"_*.deb files)
    mv "$work/files/usr/bin/promtool" "$folder/promtool"
fi
echo "$folder/promtool"
