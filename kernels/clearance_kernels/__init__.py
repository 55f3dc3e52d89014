"""The operations that models are written against: a torch reference each, C for CPUs and Triton for GPUs."""
