#!/bin/sh
# containerd uses cgroupfs, while the kubelet will use systemd. k3s has a containerd of its own.
set -eu
sed -i 's/SystemdCgroup = true/SystemdCgroup = false/' /etc/containerd/config.toml
systemctl restart containerd
