#!/bin/sh
# Swap is on, now and after a boot.
set -eu
fallocate -l 16M /swap
chmod 600 /swap
mkswap /swap
swapon /swap
echo '/swap none swap sw 0 0' >>/etc/fstab
