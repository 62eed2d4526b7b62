# What `nodeready fix` does to a stock Debian 13 host, with stock modules.
- name: Prepare a node
  hosts: all
  gather_facts: false
  tasks:
    - name: List the modules for the next boot
      ansible.builtin.copy:
        dest: /etc/modules-load.d/kubernetes.conf
        content: "overlay\nbr_netfilter\n"
        mode: "0644"
      notify: Load the modules
    - name: Set the sysctls for the next boot
      ansible.builtin.copy:
        dest: /etc/sysctl.d/90-kubernetes.conf
        content: |
          net.ipv4.ip_forward = 1
          net.bridge.bridge-nf-call-iptables = 1
          fs.inotify.max_user_instances = 8192
          fs.inotify.max_user_watches = 524288
        mode: "0644"
      notify: Apply the sysctls
    - name: Keep swap off
      ansible.builtin.replace:
        path: /etc/fstab
        regexp: '^([^#].*\sswap\s.*)$'
        replace: '# \1'
    - name: Configure containerd
      ansible.builtin.copy:
        dest: /etc/containerd/config.toml
        content: |
          version = 2
          [plugins."io.containerd.grpc.v1.cri"]
          sandbox_image = "{{ pause }}"
          cni = { bin_dir = "/opt/cni/bin" }
          [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
          runtime_type = "io.containerd.runc.v2"
          options = { SystemdCgroup = true }
        mode: "0644"
      notify: Restart containerd
    - name: Run containerd
      ansible.builtin.systemd_service: { name: containerd, enabled: true, state: started }
    - name: Enable the kubelet
      ansible.builtin.systemd_service: { name: kubelet, enabled: true }
  handlers:
    - name: Load the modules
      ansible.builtin.command: modprobe --all overlay br_netfilter
    - name: Apply the sysctls
      ansible.builtin.command: sysctl --system
    - name: Restart containerd
      ansible.builtin.systemd_service: { name: containerd, state: restarted }
