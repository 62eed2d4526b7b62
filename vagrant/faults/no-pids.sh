#!/bin/sh
# From the next boot on, the kernel has no pids controller.
set -eu
mkdir -p /etc/default/grub.d
cat >/etc/default/grub.d/90-no-pids.cfg <<'END'
GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX cgroup_disable=pids"
END
update-grub
