#!/bin/sh
# Runs a command with a network of its own that has only loopback. Crossplane, and our programs when given
# no flags, listen on fixed ports of every interface.
set -eu

if [ -z "${SAKEY_ISOLATED:-}" ]; then
    command -v ip >/dev/null || { echo "Missing: ip. Install iproute2." >&2 && exit 1; }
    [ "$(id -u)" = 0 ] || as_root=--map-root-user
    SAKEY_ISOLATED=1 exec unshare ${as_root:+"$as_root"} --net --mount "$0" "$@"
fi

ip link set lo up

replace() {
    file=$(mktemp)
    cat >"$file"
    mount --bind "$file" "$1"
    rm "$file"
}
# Crossplane dials a function by the name of its Service.
replace /etc/hosts <<EOF
127.0.0.1 localhost
127.0.1.1 function-patch-and-transform.crossplane-system
127.0.1.2 function-connection-secret.crossplane-system
EOF
echo 'nameserver 127.0.0.1' | replace /etc/resolv.conf

exec "$@"
