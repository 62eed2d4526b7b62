"""A real control plane, a real registry and an emulated Debian guest. See docs/lab.md."""
