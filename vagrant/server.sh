#!/bin/sh
# Makes the server, with a token that the workers know: server.sh kubeadm|k3s ADDRESS VERSION TOKEN
set -eu
target=$1 address=$2 version=$3 token=$4
link=$(ip -o address show to "$address" | awk '{ print $2 }')

if [ "$target" = k3s ]; then
  curl -fsSL https://get.k3s.io |
    INSTALL_K3S_VERSION="v$version" K3S_TOKEN=$token sh -s - server --node-ip "$address" --flannel-iface "$link"
  exit
fi

nodeready fix --yes --profile kubeadm,flannel --role control-plane --kubernetes-version "$version"
echo "KUBELET_EXTRA_ARGS=--node-ip=$address" >/etc/default/kubelet
kubeadm init --kubernetes-version "$version" --apiserver-advertise-address "$address" \
  --pod-network-cidr 10.244.0.0/16 --token "$token" --token-ttl 0
apt-get install -y --allow-change-held-packages "kubectl=$version-*"
# Every machine's first link is Vagrant's own.
curl -fsSL https://github.com/flannel-io/flannel/releases/latest/download/kube-flannel.yml |
  sed "s/^\\( *\\)- --kube-subnet-mgr\$/&\\n\\1- --iface=$link/" |
  kubectl --kubeconfig /etc/kubernetes/admin.conf apply -f -
