#!/usr/bin/env bash
# Prints the path of a pinned Go program, which it first installs if need be.
#
#   go-program.sh crossplane|crane
set -euo pipefail

case ${1:-} in
    crossplane) program=github.com/crossplane/cli/v2/cmd/crossplane@v2.5.0 ;;
    crane) program=github.com/google/go-containerregistry/cmd/crane@v0.22.1 ;;
    *) echo "usage: go-program.sh crossplane|crane" >&2 && exit 2 ;;
esac
folder=${SAKEY_TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/provider-sakey}/$1-${program#*@}

if [[ ! -x $folder/$1 ]]; then
    echo "Installing $program into $folder, once. This takes a few minutes." >&2
    go=go
    if [[ ! $(go version 2>/dev/null) =~ go1\.(2[6-9]|[3-9][0-9]) ]]; then
        go=$(python3 "$(dirname "$0")/../tools/install.py" go)/go
    fi
    # These programs only pack and move files, so a short compile matters more than their speed.
    mkdir -p "$folder"
    GOBIN=$(cd "$folder" && pwd) CGO_ENABLED=0 \
        "$go" install -trimpath -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' "$program" >&2
fi
echo "$folder/$1"
