---
- name: Reboot where the last run has asked for it
  when: nodeready_result.rebooting
  block:
    - name: Reboot
      ansible.builtin.reboot:
        reboot_timeout: "{{ nodeready_reboot_timeout }}"

    - name: Carry on
      nodeready.node.nodeready:
        command: resume
        binary: "{{ nodeready_path }}"
        require_ready: "{{ nodeready_require_ready }}"
      register: nodeready_resumed

    - name: Keep the latest result
      ansible.builtin.set_fact:
        nodeready_result: "{{ nodeready_resumed }}"
