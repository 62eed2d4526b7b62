---
galaxy_info:
  author: The nodeready authors
  description: Installs nodeready, fixes or joins the host, and reboots when allowed
  license: Apache-2.0
  min_ansible_version: "2.16"
