"""Tiny Mistral, Mixtral, Gemma 3 and Phi-3 checkpoints, under their published names and with short windows."""

from functools import partial

from tests.runtime.checkpoints import save_tiny

WINDOW = 9
SLIDING, FULL = "sliding_attention", "full_attention"
GEMMA_ROPES = {
    FULL: {"rope_type": "linear", "factor": 8.0, "rope_theta": 300.0},
    SLIDING: {"rope_type": "default", "rope_theta": 50.0},
}
GEMMA = {"head_dim": 24, "query_pre_attn_scalar": 10, "layer_types": [SLIDING, FULL], "rope_parameters": GEMMA_ROPES}

_save = partial(save_tiny, sliding_window=WINDOW)
WINDOWED = {
    "mistral": partial(_save, model_type="mistral", head_dim=24),
    "mixtral": partial(_save, model_type="mixtral", num_local_experts=4, intermediate_size=40),
    "gemma3": partial(_save, model_type="gemma3_text", **GEMMA),
    "phi3": partial(_save, model_type="phi3", partial_rotary_factor=0.75),
}
