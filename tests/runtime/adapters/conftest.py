from types import SimpleNamespace

import pytest

from tests.runtime.adapters.peft_files import save_adapter
from tests.runtime.checkpoints import save_tiny

# Between them they have every option that changes a plain LoRA's arithmetic, and both kinds of file.
OPTIONS = (
    {"rank_pattern": {"down_proj": 20, r"layers\.1\..*q_proj": 1}, "alpha_pattern": {"v_proj": 2.5, "proj": 99}},
    {"target_modules": ["q_proj", "v_proj"], "layers_to_transform": [1], "use_rslora": True, "safe": False},
    {"target_modules": ["embed_tokens", "lm_head", "up_proj"], "r": 3},
)


@pytest.fixture(scope="session")
def family(tmp_path_factory):
    """A checkpoint, three adapters' folders, and the model of each adapter's number. Change none of them."""
    root = tmp_path_factory.mktemp("adapters")
    base = save_tiny(root / "base", tie_word_embeddings=True)
    paths = [root / f"adapter-{number}" for number in (1, 2, 3)]
    adapted = [save_adapter(path, base, seed, **OPTIONS[seed]) for seed, path in enumerate(paths)]
    return SimpleNamespace(folder=root / "base", paths=paths, models=[base, *adapted])
