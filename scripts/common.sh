# shellcheck shell=bash
# Sourced by the other scripts: where things are, and how to install what is missing.

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
target=$(realpath -m "${CARGO_TARGET_DIR:-$repository/target}")

say() { printf '%s\n' "$*" >&2; }
die() { say "$*"; exit 1; }

has_rust_target() { [[ -d $(rustc --print target-libdir --target "$1") ]]; }

can_use_apt() { [[ $EUID -eq 0 && -f /etc/debian_version ]]; }

# apt_install PACKAGE...: those that are missing
apt_install() {
  local package missing=()
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  [[ ${#missing[@]} -gt 0 ]] || return 0
  say "Installing ${missing[*]}"
  # One broken third-party source fails the update, and need not stop the install.
  apt-get update -qq >&2 || true
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
    -o DPkg::Lock::Timeout=300 "${missing[@]}" >&2
}

need_python() {
  if ! command -v python3 >/dev/null && can_use_apt; then apt_install python3; fi
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    die "Python 3.11 or later is needed."
}

# Puts the pinned tools of requirements.txt on PATH.
use_tools() {
  local tools=$target/tools pins=$repository/scripts/requirements.txt
  if ! cmp -s "$pins" "$tools/requirements.txt"; then
    need_python
    if ! python3 -c 'import ensurepip' 2>/dev/null && can_use_apt; then apt_install python3-venv; fi
    say "Installing the tools of scripts/requirements.txt"
    python3 -m venv --clear "$tools" >&2
    "$tools/bin/pip" install --quiet --requirement "$pins" >&2
    cp "$pins" "$tools/requirements.txt"
  fi
  PATH=$tools/bin:$PATH
}

# Puts conda-forge's actionlint on PATH. That needs micromamba.
use_actionlint() {
  local version=1.7.12
  local prefix=$target/actionlint-$version
  if [[ ! -x $prefix/bin/actionlint ]]; then
    say "Installing actionlint"
    micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
      "actionlint=$version" >&2
  fi
  PATH=$PATH:$prefix/bin
}

# Prints why the lab cannot run here; nothing where it can.
lab_obstacle() {
  if [[ $EUID -ne 0 ]]; then echo "it needs root"
  elif [[ ! -f /etc/debian_version ]]; then echo "it needs Debian or Ubuntu"
  elif [[ $(uname -m) != x86_64 ]]; then echo "it needs an x86_64 host"
  elif ! command -v micromamba >/dev/null; then echo "it needs micromamba on PATH"
  elif [[ ! -c /dev/net/tun ]]; then echo "it needs /dev/net/tun"
  elif ! unshare --net --mount true 2>/dev/null; then echo "it needs the right to make namespaces"
  fi
}

prepare_lab() {
  local obstacle
  obstacle=$(lab_obstacle)
  [[ -z $obstacle ]] || die "The lab cannot run here: $obstacle."
  need_python
  apt_install gcc libc6-dev mmdebstrap debian-archive-keyring e2fsprogs iproute2 \
    openssh-client openssl gpg gpg-agent gpgconf apache2-utils zstd kmod
}
