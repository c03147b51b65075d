#!/bin/sh
# Checks a release's variables, so that a mistake in one shows before hours of building.
#
#   check-release.sh VERSION
set -eu
: "${REGISTRY:?set it to where the packages go, like registry.example.org/platform}"

# The chart gets it as a value, so the chart's schema says what is valid.
pattern=$(python3 -c 'import json, sys; print(json.load(sys.stdin)["properties"]["registry"]["pattern"])' \
    <"$(dirname "$0")/../deploy/chart/values.schema.json")
if ! printf '%s\n' "$REGISTRY" | grep -Eq "$pattern"; then
    echo "REGISTRY is $REGISTRY. Give a host and a path in lower case, with no https:// and no final slash." >&2
    exit 1
fi
if [ "${TAG:-v$1}" != "v$1" ]; then
    echo "The tag is $TAG, and Cargo.toml has the version $1. Make them agree." >&2
    exit 1
fi
# With none, the workflow would send its password to Docker Hub.
if [ -n "${TAG:-}" ] && [ "${REGISTRY_HOST:-}" != "${REGISTRY%%/*}" ]; then
    echo "Set REGISTRY_HOST to ${REGISTRY%%/*}." >&2
    exit 1
fi
if [ -n "${TAG:-}" ] && [ -z "${MAINTAINER:-}" ]; then
    echo "Set MAINTAINER to a contact, which the marketplace shows." >&2
    exit 1
fi
