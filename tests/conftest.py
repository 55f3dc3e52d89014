import os

from hypothesis import HealthCheck, settings

# Triton reads this when a kernel is defined, so it must be set before any test module is imported.
# Only `make gpu-check` turns it off, so `make test` is the same suite on a machine with a GPU.
if os.environ.setdefault("TRITON_INTERPRET", "1") == "1":
    os.environ["CUDA_VISIBLE_DEVICES"] = ""

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
