#!/bin/sh
# Joins this host to its cluster at first boot. Written by `nodeready cloud-init`.
set -eu
url=@URL@
sum=@SUM@
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin

fail() {
  echo "nodeready: $*" >&2
  exit 1
}

fetch() {
  if command -v curl >/dev/null; then
    curl -fsSL --connect-timeout 20 --max-time 600 -o "$2" "$1"
  else
    wget -q -T 60 -O "$2" "$1"
  fi
}

if [ -n "$url" ]; then
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  for pause in 2 5 10 20 30 60 0; do
    fetch "$url" "$work/download" && break
    [ "$pause" != 0 ] || fail "cannot download the binary"
    sleep $((pause + $(od -An -N1 -tu1 /dev/urandom) % pause))
  done
  got=$(sha256sum <"$work/download" | cut -c1-64)
  [ "$got" = "$sum" ] || fail "the download's checksum is $got, and should be $sum"
  if gzip -t <"$work/download" 2>/dev/null; then
    tar -xzf "$work/download" -C "$work"
    mv "$work"/*/nodeready "$work/download"
  fi
  install -D -m 755 "$work/download" /usr/local/bin/nodeready 2>/dev/null ||
    install -D -m 755 "$work/download" /opt/bin/nodeready
fi
command -v nodeready >/dev/null || fail "it is not in this image: write the user-data with --binary-url"

nodeready join @FLAGS@
