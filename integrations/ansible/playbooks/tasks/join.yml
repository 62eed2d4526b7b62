---
- name: Join the first node's cluster, unless check mode has not started one
  vars:
    nodeready_first: "{{ groups.kube_control_plane[0] }}"
    nodeready_cluster: "{{ hostvars[nodeready_first].nodeready_result.report }}"
    nodeready_line: "{{ nodeready_cluster.operation.join_command or '' }}"
    nodeready_is_k3s: "{{ nodeready_cluster.wanted.target.value == 'k3s' }}"
  when: nodeready_line | length > 0
  block:
    - name: See whether the host has joined
      ansible.builtin.include_role:
        name: nodeready.node.prepare
      vars:
        nodeready_command: check
        nodeready_require_ready: false

    # A member needs none, so a second run makes none.
    - name: Get a token
      ansible.builtin.command:
        argv: >-
          {{ ['cat', '/var/lib/rancher/k3s/server/' ~ ('agent-token' if nodeready_role == 'worker' else 'token')]
          if nodeready_is_k3s | bool else ['kubeadm', 'token', 'create', '--ttl=1h'] }}
      delegate_to: "{{ nodeready_first }}"
      register: nodeready_new_token
      changed_when: not nodeready_is_k3s | bool
      no_log: true
      when: not nodeready_result.report.member

    - name: Upload the control plane's certificates
      ansible.builtin.command:
        argv: [kubeadm, init, phase, upload-certs, --upload-certs]
      delegate_to: "{{ nodeready_first }}"
      register: nodeready_new_key
      changed_when: true
      no_log: true
      when: not nodeready_result.report.member and nodeready_role != 'worker' and not nodeready_is_k3s | bool

    - name: Run join
      ansible.builtin.include_role:
        name: nodeready.node.prepare
        apply:
          environment:
            NODEREADY_ROLE: "{{ nodeready_role }}"
            NODEREADY_TARGET: "{{ nodeready_cluster.wanted.target.value }}"
            NODEREADY_KUBERNETES_VERSION: "{{ nodeready_cluster.wanted.kubernetes_version.value }}"
            NODEREADY_SERVER: "{{ nodeready_line | regex_findall('--server (\\S+)') | first | trim(\"'\") }}"
            NODEREADY_CA_CERT_HASH: "{{ nodeready_line | regex_findall('sha256:\\w+') | join(',') }}"
            # A new cluster signs no token until its controllers have started.
            NODEREADY_WAIT_FOR_SERVER: 5m
            # No Node is Ready before the cluster has a CNI.
            NODEREADY_WAIT: "{{ 'ready' if nodeready_is_k3s | bool else 'registered' }}"
      vars:
        nodeready_command: join
        nodeready_token: "{{ nodeready_new_token.stdout | default('') }}"
        nodeready_certificate_key: "{{ (nodeready_new_key.stdout_lines | default(['']))[-1] }}"
      when: not ansible_check_mode or nodeready_result.report.member

    - name: Stop at a host that has not joined
      ansible.builtin.fail:
        msg: "it has not joined{{ ', and needs nodeready_reboot: true' if nodeready_result.reboot_required else '' }}"
      when: not ansible_check_mode and not nodeready_result.report.member
