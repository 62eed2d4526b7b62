---
namespace: nodeready
name: node
version: 0.2.0
readme: README.md
authors:
  - The nodeready authors
description: Checks, fixes and joins Kubernetes nodes with nodeready
license:
  - Apache-2.0
tags:
  - infrastructure
  - linux
  - kubernetes
build_ignore:
  - .ansible-lint
