#!/bin/sh
# Lays out all that an image needs to run one program: the program, its libraries, and CA certificates.
# The Dockerfile and xpkg.py both use it, so that their images are alike.
#
#   rootfs.sh BINARY FOLDER
set -eu
binary=$1
root=$2
umask 022

add() {
    mkdir -p "$root$(dirname "$2")"
    cp -L "$1" "$root$2"
    chmod "$3" "$root$2"
}

add "$binary" "/usr/local/bin/$(basename "$binary")" 755

# ldd fails on a static binary, which needs nothing.
libraries=$(ldd "$binary" 2>/dev/null) || libraries=
if echo "$libraries" | grep 'not found' >&2; then
    echo "$binary needs libraries that this machine lacks, as shown above. Package it where it was built." >&2
    exit 1
fi
for library in $(echo "$libraries" | grep -o '/[^ ]*'); do
    add "$library" "$library" 755
    # Before 2.34, glibc loads its name lookup at run time, unseen by ldd.
    for lookup in "${library%/*}/libnss_dns.so.2" "${library%/*}/libnss_files.so.2" "${library%/*}/libresolv.so.2"; do
        if [ -e "$lookup" ]; then add "$lookup" "$lookup" 755; fi
    done
done

if [ -z "${CA_BUNDLE:-}" ]; then
    for CA_BUNDLE in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/cert.pem; do
        if [ -s "$CA_BUNDLE" ]; then break; fi
    done
fi
if [ ! -s "$CA_BUNDLE" ]; then
    echo "Found no CA certificates for the image. Install ca-certificates, or set CA_BUNDLE to a PEM file." >&2
    exit 1
fi
add "$CA_BUNDLE" /etc/ssl/certs/ca-certificates.crt 644
echo 'hosts: files dns' >"$root/etc/nsswitch.conf"
