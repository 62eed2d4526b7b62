---
- name: Copy the binary from the controller
  ansible.builtin.copy:
    src: "{{ nodeready_source }}"
    dest: "{{ nodeready_place }}"
    mode: "0755"
  register: nodeready_copied
  check_mode: "{{ ansible_check_mode and not nodeready_is_scratch }}"
  changed_when: nodeready_copied is changed and not nodeready_is_scratch
  diff: false
  when: nodeready_source | length > 0

- name: Download the binary
  ansible.builtin.get_url:
    url: "{{ nodeready_url }}"
    checksum: "sha256:{{ nodeready_sha256 }}"
    dest: "{{ nodeready_place }}"
    mode: "0755"
  register: nodeready_fetched
  check_mode: "{{ ansible_check_mode and not nodeready_is_scratch }}"
  changed_when: nodeready_fetched is changed and not nodeready_is_scratch
  when: nodeready_source | length == 0
