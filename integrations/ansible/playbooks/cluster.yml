---
- name: Start the cluster on the first control-plane node
  hosts: kube_control_plane[0]
  gather_facts: false
  become: true
  any_errors_fatal: true
  tasks:
    - name: Run init
      ansible.builtin.include_role:
        name: nodeready.node.prepare
      vars:
        nodeready_command: init
        nodeready_argv: "{{ nodeready_init | default([]) }}"

    - name: Stop unless there is a cluster to join
      ansible.builtin.fail:
        msg: >-
          {{ 'no cluster was started: the host needs nodeready_reboot: true' if nodeready_result.reboot_required
          else 'there is no cluster to join: ' ~ nodeready_result.report.operation.notes | join('; ') }}
      when: not ansible_check_mode and not nodeready_result.report.operation.join_command

- name: Join the other control-plane nodes, one at a time
  hosts: kube_control_plane[1:]
  gather_facts: false
  become: true
  serial: 1
  any_errors_fatal: true
  tasks:
    - name: Join
      ansible.builtin.include_tasks: tasks/join.yml
      vars:
        nodeready_role: control-plane

- name: Join the workers
  hosts: kube_node:!kube_control_plane
  gather_facts: false
  become: true
  tasks:
    - name: Join
      ansible.builtin.include_tasks: tasks/join.yml
      vars:
        nodeready_role: worker
