#!/bin/sh
# Installs nodeready from a release, once its checksum holds: install.sh URL|FOLDER [PREFIX]
set -eu

die() {
  echo "install.sh: $*" >&2
  exit 1
}

[ $# -ge 1 ] || die "usage: install.sh URL|FOLDER [PREFIX], where URL or FOLDER has the release's SHA256SUMS"
release=${1%/} prefix=${2:-/usr/local}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fetch() {
  if [ -d "$release" ]; then
    cp "$release/$1" "$work/$1"
  elif command -v curl >/dev/null; then
    curl -fsSL --retry 3 -o "$work/$1" "$release/$1"
  else
    wget -q -O "$work/$1" "$release/$1"
  fi || die "cannot fetch $release/$1"
}

kind=$(uname -m)
getconf GNU_LIBC_VERSION >/dev/null 2>&1 || kind=$kind-static
fetch SHA256SUMS
line=$(grep -E "^[0-9a-f]{64}  nodeready-[0-9][^/]*-$kind\\.tar\\.gz\$" "$work/SHA256SUMS" | tail -n 1)
[ -n "$line" ] || die "this release has no build for $kind"
name=${line##* }
fetch "$name"
(cd "$work" && echo "$line" | sha256sum -c - >/dev/null 2>&1) || die "the checksum of $name is wrong; nothing was installed"

tar -xzf "$work/$name" -C "$work"
umask 022
mkdir -p "$prefix/bin" "$prefix/share"
# By a rename, so that a nodeready that is running keeps its file.
install -m 755 "$work/${name%.tar.gz}/nodeready" "$prefix/bin/.nodeready.new"
mv "$prefix/bin/.nodeready.new" "$prefix/bin/nodeready"
# A file at a time: share/man is a link on some hosts.
(cd "$work/${name%.tar.gz}" && find share -type f) | while read -r file; do
  install -D -m 644 "$work/${name%.tar.gz}/$file" "$prefix/$file"
done
echo "Installed $("$prefix/bin/nodeready" --version) in $prefix/bin."
