//! The kind of file at each path. A file of no known kind is left out of snapshots.

use std::sync::LazyLock;

use glob::Pattern;

use super::{Sought, assignments, commands, documents, firewall, kernel, lines, toml_text, words};

/// The kind of a file. If links give one file several shapes, the one that is declared first wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    /// A unit whose command line and variables are read: the kubelet's or the runtime's.
    NodeUnit,
    Unit,
    Variables,
    Ini,
    Tuned,
    Toml,
    /// TOML with Go's `{{ … }}` in it.
    Template,
    Json,
    Yaml,
    Certificates,
    Nftables,
    /// Saved rules.
    Iptables,
    Xml,
    Ufw,
    Sysctl,
    Modprobe,
    Modules,
    Fstab,
    Hosts,
    Routes,
    Resolvers,
    /// A name, an image or a folder on each line.
    Names,
    MachineId,
    BootMenu,
    KernelArguments,
    KernelConfig,
    Mounts,
    Sockets,
    Packages,
    /// A few lines of a table under /proc.
    KernelTable,
    /// A script or a list of rules, which is only searched for certain words.
    Searched,
    LibraryCache,
    Program,
    /// The kernel or a package writes it, so it holds nothing private.
    Whole,
}

/// The first match counts, and `*` matches slashes too. For any other path, the reader names the shape.
#[rustfmt::skip]
const PLACES: &[(Shape, &str)] = &[
    (Shape::NodeUnit, "*/kubelet.service */kubelet.service.d/* */containerd.service */containerd.service.d/* \
        */k3s.service */k3s.service.d/* */k3s-*.service */k3s-*.service.d/* */nm-cloud-setup.service \
        */nm-cloud-setup.service.d/* */systemd/system/service.d/* */systemd/system.conf */systemd/system.conf.d/*"),
    (Shape::Variables, "*.env /etc/default/* /etc/sysconfig/kubelet /etc/environment */os-release /etc/selinux/config \
        /etc/ufw/ufw.conf /etc/firewalld/firewalld.conf /etc/waagent.conf /etc/tuned/tuned-main.conf /etc/rc.conf \
        /etc/update-extlinux.conf */grubenv /etc/init.d/k3s* /etc/init.d/kubelet /etc/conf.d/kubelet \
        /etc/init.d/containerd /etc/conf.d/containerd"),
    (Shape::Unit, "*/systemd/system/* /run/systemd/generator*"),
    (Shape::Resolvers, "*resolv.conf"),
    (Shape::Ini, "*/NetworkManager/*.conf */NetworkManager/system-connections/* */systemd/network* \
        */zram-generator.conf* /etc/connman/main.conf"),
    (Shape::Tuned, "*/tuned.conf"),
    (Shape::Template, "*.toml.tmpl"),
    (Shape::Toml, "*/containerd/*.toml */hosts.toml /etc/nvidia-container-runtime/config.toml"),
    (Shape::Json, "*/cni/net.d/* /etc/docker/daemon.json"),
    (Shape::Yaml, "*.yaml *.yml *.json /etc/kubernetes/*.conf *.kubeconfig */kubelet.conf.d/*"),
    (Shape::Certificates, "*.pem *.crt *.cert *.key"),
    (Shape::Nftables, "*/nftables.conf *.nft"),
    (Shape::Iptables, "/etc/iptables/*rules* /etc/sysconfig/ip*tables"),
    (Shape::Xml, "*/firewalld/*.xml"),
    (Shape::Ufw, "/etc/ufw/user*.rules"),
    (Shape::Sysctl, "*/sysctl.conf */sysctl.d/*"),
    (Shape::Modprobe, "*/modprobe.d/*"),
    (Shape::Modules, "*/modules-load.d/* /etc/modules"),
    (Shape::Fstab, "/etc/fstab"),
    (Shape::Hosts, "/etc/hosts"),
    (Shape::Names, "/etc/hostname /etc/ld.so.conf /etc/ld.so.conf.d/* */agent/images/*.txt /etc/rancher/node/id \
        /etc/tuned/active_profile /etc/tuned/post_loaded_profile"),
    (Shape::MachineId, "/etc/machine-id"),
    (Shape::BootMenu, "*/grub.cfg */loader/loader.conf */loader/entries/* */extlinux.conf */syslinux.cfg /boot*/config.txt"),
    (Shape::KernelArguments, "/proc/cmdline /etc/kernel/cmdline /boot*/cmdline.txt"),
    (Shape::KernelConfig, "/proc/config.gz /boot/config-* */modules/*/config */.config /usr/lib/*/config-*"),
    (Shape::Mounts, "/proc/*/mountinfo"),
    (Shape::Routes, "/proc/net/*route"),
    (Shape::Sockets, "/proc/net/tcp* /proc/net/udp*"),
    (Shape::Packages, "/var/lib/dpkg/status /lib/apk/db/installed"),
    (Shape::KernelTable, "/proc/keys /proc/cpuinfo /proc/stat /proc/net/arp"),
    (Shape::Searched, "*/udev/rules.d/* /etc/rc.local /etc/local.d/* /etc/runlevels/* /etc/init.d/* */tmpfiles.d/* \
        /etc/fapolicyd/* /etc/needrestart/* /etc/apt/* /etc/yum.repos.d/* /etc/zypp/repos.d/* /sys/*/vpd"),
    (Shape::LibraryCache, "/etc/ld.so.cache"),
    (Shape::Program, "*/bin/* */sbin/* */system-generators/*"),
    (Shape::Whole, "/sys/* /proc/sys/* /proc/driver/nvidia/* /proc/cgroups /proc/devices /proc/filesystems \
        /proc/loadavg /proc/meminfo /proc/modules /proc/swaps /proc/net/fib_trie /proc/net/if_inet6 \
        /proc/net/*_tables_names /proc/*/comm /proc/*/cgroup /proc/*/limits /proc/*/uid_map */modules.dep \
        */modules.builtin /var/lib/*alternatives/ip*tables"),
];

impl Shape {
    pub fn of(path: &str) -> Option<Self> {
        static PATTERNS: LazyLock<Vec<(Shape, Pattern)>> = LazyLock::new(|| {
            let each = PLACES.iter().flat_map(|(shape, places)| places.split_whitespace().map(|place| (*shape, place)));
            each.filter_map(|(shape, place)| Some((shape, Pattern::new(place).ok()?))).collect()
        });
        PATTERNS.iter().find(|(_, pattern)| pattern.matches(path)).map(|(shape, _)| *shape)
    }

    /// `text` has neither a byte order mark nor CRLF.
    pub(super) fn cut(self, text: &str, sought: &Sought) -> String {
        let each_line = |cut: &dyn Fn(&str) -> Option<String>| words::each_line(text, cut);
        match self {
            Self::NodeUnit | Self::Unit => assignments::unit(text, self == Self::NodeUnit, sought),
            Self::Variables => assignments::variables(text, sought),
            Self::Ini => assignments::ini(text),
            Self::Tuned => assignments::tuned(text),
            Self::Toml | Self::Template => toml_text::cut(text, self == Self::Template),
            Self::Json => documents::json(text),
            Self::Yaml => documents::yaml(text),
            Self::Certificates => lines::pem(text),
            Self::Nftables => firewall::nftables(text),
            Self::Iptables => each_line(&|line| Some(firewall::rule(line))),
            Self::Xml => firewall::xml(text),
            Self::Ufw => firewall::ufw(text),
            Self::Sysctl => each_line(&kernel::sysctl),
            Self::Modprobe => kernel::modprobe(text),
            Self::Modules => each_line(&|line| Some(words::first(line, 1))),
            Self::Fstab => each_line(&lines::fstab),
            Self::Hosts => lines::hosts(text, sought),
            Self::Routes => lines::routes(text),
            Self::Resolvers => each_line(&lines::resolvers),
            Self::Names => each_line(&|line| Some(words::all(line))),
            Self::MachineId => lines::machine_id(text),
            Self::BootMenu => each_line(&kernel::boot_menu),
            Self::KernelArguments => each_line(&|line| Some(kernel::arguments(line))),
            Self::KernelConfig => kernel::config(text),
            Self::Mounts => each_line(&lines::mount),
            Self::Sockets => each_line(&lines::listener),
            Self::Packages => lines::packages(text),
            Self::KernelTable => each_line(&lines::kernel_table),
            Self::Searched => each_line(&|line| commands::signs(line, sought)),
            Self::LibraryCache | Self::Program => String::new(),
            Self::Whole => text.to_owned(),
        }
    }
}
