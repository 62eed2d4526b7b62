---
- name: Refuse a URL without its checksum
  ansible.builtin.fail:
    msg: nodeready_url needs nodeready_sha256
  when: nodeready_url | length > 0 and nodeready_sha256 | length == 0

- name: Install the binary
  ansible.builtin.include_tasks: place.yml
  vars:
    nodeready_place: "{{ nodeready_path }}"
    nodeready_is_scratch: false
  when: nodeready_source | length > 0 or nodeready_url | length > 0

- name: Run nodeready
  vars:
    # Check mode has installed nothing, and still needs this very binary to foresee the rest.
    nodeready_needs_scratch: >-
      {{ ansible_check_mode and (nodeready_copied | default({}) is changed or nodeready_fetched | default({}) is changed) }}
  block:
    - name: Make a scratch folder for check mode
      ansible.builtin.tempfile:
        state: directory
        prefix: nodeready-
        path: "{{ nodeready_path | dirname }}"
      register: nodeready_scratch
      check_mode: false
      changed_when: false
      when: nodeready_needs_scratch | bool

    - name: Put the binary there
      ansible.builtin.include_tasks: place.yml
      vars:
        nodeready_place: "{{ nodeready_scratch.path }}/nodeready"
        nodeready_is_scratch: true
      when: nodeready_scratch.path is defined

    - name: Run nodeready {{ nodeready_command }}
      nodeready.node.nodeready:
        command: "{{ nodeready_command }}"
        binary: "{{ nodeready_scratch.path ~ '/nodeready' if nodeready_scratch.path is defined else nodeready_path }}"
        settings: "{{ nodeready_settings }}"
        token: "{{ nodeready_token or omit }}"
        certificate_key: "{{ nodeready_certificate_key or omit }}"
        # Before `init`, that file cannot be there yet.
        kubeconfig: >-
          {{ lookup('ansible.builtin.file', nodeready_kubeconfig)
          if nodeready_kubeconfig and nodeready_command in ['maintain', 'upgrade'] else omit }}
        to: "{{ nodeready_to or omit }}"
        argv: "{{ nodeready_argv }}"
        allow: "{{ nodeready_allow }}"
        reboot: "{{ nodeready_reboot }}"
        require_ready: "{{ nodeready_require_ready }}"
      register: nodeready_result
  always:
    - name: Remove the scratch folder
      ansible.builtin.file:
        path: "{{ nodeready_scratch.path }}"
        state: absent
      check_mode: false
      diff: false
      changed_when: false
      when: nodeready_scratch.path is defined

# nodeready asks for three at most.
- name: Reboot and carry on
  ansible.builtin.include_tasks: reboot.yml
  loop: [1, 2, 3]
  when: nodeready_result.rebooting
