"""What upstream vLLM does with a configuration, release by release."""

from clearance.vllm.prediction import predict
from clearance.vllm.reading import read
from clearance.vllm.versions import default_image, is_official, official_version

__all__ = ["default_image", "is_official", "official_version", "predict", "read"]
