"""NVIDIA GPUs of capability 8.0 and up: Triton kernels and CUDA graphs."""

import os

# Triton 3.10 stops fusing multiplies with adds unless it is asked to.
os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")
