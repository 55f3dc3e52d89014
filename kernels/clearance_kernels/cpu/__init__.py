"""The CPU backend: C kernels under csrc/, their bindings under ops/, and graphs that are tables of C calls."""
