---
# kubespray makes this group itself, and until then group_vars/k8s_cluster applies to nobody.
- name: Group the nodes as kubespray does
  hosts: kube_control_plane:kube_node:calico_rr:kube-master:kube-node
  gather_facts: false
  tasks:
    - name: Put them in k8s_cluster
      ansible.builtin.group_by:
        key: k8s_cluster
      changed_when: false

- name: See whether kubespray will succeed on these hosts
  hosts: k8s_cluster
  gather_facts: false
  become: true
  tasks:
    - name: Ask each host
      block:
        - name: Run nodeready with kubespray's settings
          ansible.builtin.include_role:
            name: nodeready.node.prepare
          vars:
            nodeready_command: "{{ 'fix' if nodeready_fix | default(false) | bool else 'check' }}"
            nodeready_require_ready: false
            nodeready_settings: "{{ lookup('ansible.builtin.template', 'settings.yml.j2') | from_yaml }}"
      rescue:
        - name: Keep the error for the summary
          ansible.builtin.set_fact:
            nodeready_result:
              msg: "{{ ansible_failed_result.msg | default('a task failed') }}"

    - name: Sum up the fleet, and stop unless all of it is ready
      vars:
        nodeready_results: "{{ dict(ansible_play_hosts | zip(ansible_play_hosts | map('extract', hostvars, 'nodeready_result'))) }}"
      ansible.builtin.debug:
        msg: "{{ nodeready_results | nodeready.node.summary }}"
      failed_when: nodeready_results.values() | map(attribute='ready', default=false) | reject | list | length > 0
      run_once: true
      any_errors_fatal: true
