"""Each architecture, written once against the operations of `clearance_kernels`."""
