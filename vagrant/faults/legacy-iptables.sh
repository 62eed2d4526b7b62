#!/bin/sh
# iptables means the legacy backend, while the host's other rules are in nftables.
set -eu
iptables-nft -A INPUT -s 192.0.2.1 -j DROP
update-alternatives --set iptables /usr/sbin/iptables-legacy
update-alternatives --set ip6tables /usr/sbin/ip6tables-legacy
