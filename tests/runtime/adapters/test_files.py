"""What is wrong with an adapter is named before any of the model's weights load."""

import json
import shutil

import peft
import pytest
import torch
from safetensors.torch import load_file, save_file

from clearance.inputs.peft import unknown_keys
from clearance_runtime import worker
from clearance_runtime.errors import StartupError
from tests.runtime.adapters.peft_files import open_with, save_adapter
from tests.runtime.checkpoints import save_tiny

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
UP = "base_model.model.model.layers.0.mlp.up_proj"


class Loading(Exception):
    pass


@pytest.fixture(autouse=True)
def no_weights_load(monkeypatch):
    def load(_):
        raise Loading

    monkeypatch.setattr(worker.Worker, "load", load)


@pytest.fixture
def copied(family, tmp_path):
    return shutil.copytree(family.paths[2], tmp_path / "copy")


def refusal(folder, adapter, **keywords):
    with pytest.raises(StartupError) as caught:
        open_with(folder, [adapter], **keywords)
    assert "adapter-1" in caught.value.message
    return str(caught.value)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"use_dora": True}, "use_dora"),
        ({"modules_to_save": ["norm"]}, "modules_to_save"),
        ({"bias": "lora_only"}, "trains biases"),
        ({"lora_bias": True}, "lora_bias"),
        ({"trainable_token_indices": [3]}, "trainable_token_indices"),
        ({"init_lora_weights": "pissa"}, "init_lora_weights pissa"),
        ({"layer_replication": [[0, 2], [1, 2]]}, "layer_replication"),
    ],
)
def test_what_is_more_than_a_plain_lora_is_refused_by_name(family, tmp_path, monkeypatch, options, named):
    save_adapter(tmp_path, family.models[0], **options)
    assert named in refusal(family.folder, tmp_path)
    monkeypatch.setenv("CLEARANCE_WAIVE", "lora-adapter-refused")
    assert named in refusal(family.folder, tmp_path)


def test_every_option_of_peft_is_either_taken_or_refused():
    assert not unknown_keys(dict.fromkeys(peft.LoraConfig().to_dict(), True))


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"hidden_size": 32}, "lm_head.base_layer.weight has shape [131, 32], and the model needs [131, 64]"),
        ({"vocab_size": 140}, "has shape [140, 64], and the model needs [131, 64]"),
        ({"intermediate_size": 40}, "up_proj.lora_B.weight has shape [40, 4]"),
        ({"num_hidden_layers": 3}, "changes model.layers.2.mlp.up_proj, and the language model has no such layer"),
        ({"seed": 1}, "base_layer.weight, which differs from the model's model.embed_tokens.weight"),
    ],
)
def test_an_adapter_of_another_model(family, tmp_path, other, cause):
    model = save_tiny(tmp_path, tie_word_embeddings=True, **other)
    save_adapter(tmp_path / "adapter", model, target_modules=["up_proj", "lm_head"])
    assert cause in refusal(family.folder, tmp_path / "adapter")


def test_a_layer_that_takes_no_adapter(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("CLEARANCE_WAIVE", "lora-unsupported")
    folder, model = tiny("deepseek_v3")
    save_adapter(tmp_path, model, target_modules=r".*\.kv_b_proj")
    assert "no LoRA for latent attention's kv_b_proj" in refusal(folder, tmp_path)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"r": 4}, "at the config's rank of 4, needs [4, 64]"),
        ({"r": "3"}, "needs a whole number above 0 as its r"),
        ({"rank_pattern": {"(": 3}}, "has '(' in its rank_pattern, which is no regular expression"),
        ({"target_modules": ["up_proj"]}, "has weights for lm_head, which its config does not target"),
        ({"exclude_modules": ".*0.mlp.up_proj"}, "layers.0.mlp.up_proj, which its config does not target"),
        ({"peft_type": "IA3"}, "has peft_type IA3"),
    ],
)
def test_a_config_that_was_edited(family, copied, changes, cause):
    (copied / CONFIG).write_text(json.dumps(json.loads((copied / CONFIG).read_text()) | changes))
    assert cause in refusal(family.folder, copied)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({f"{UP}.lora_B.weight": None}, "has only one of the two matrices of model.layers.0.mlp.up_proj"),
        ({f"{UP}.lora_A.weight": torch.full((3, 64), torch.nan)}, "not finite numbers in float32"),
        ({f"{UP}.lora_magnitude_vector": torch.ones(88)}, "lora_magnitude_vector, which is no part of a plain LoRA"),
    ],
)
def test_weights_that_were_edited(family, copied, changes, cause):
    tensors = load_file(family.paths[2] / WEIGHTS) | changes
    save_file({name: tensor for name, tensor in tensors.items() if tensor is not None}, copied / WEIGHTS)
    assert cause in refusal(family.folder, copied)


def test_files_that_are_damaged_or_missing(family, copied):
    save_file({}, copied / WEIGHTS)
    assert "holds no LoRA matrices" in refusal(family.folder, copied)
    (copied / WEIGHTS).write_text("version https://git-lfs.github.com/spec/v1\n")
    assert f"{WEIGHTS} cannot be read" in refusal(family.folder, copied)
    (copied / WEIGHTS).unlink()
    assert f"has no {WEIGHTS} or adapter_model.bin" in refusal(family.folder, copied)
    torch.save([torch.ones(1)], copied / "adapter_model.bin")
    assert "holds more than weights" in refusal(family.folder, copied)
    (copied / CONFIG).unlink()
    assert f"has no {CONFIG}" in refusal(family.folder, copied)
    assert refusal(family.folder, copied / "absent").startswith("ModelNotFound")


def test_the_flags_limit_the_files(family):
    assert "has rank 20, and --max-lora-rank is 16" in refusal(family.folder, family.paths[0], max_lora_rank=16)
    assert f"has no {WEIGHTS} in" in refusal(family.folder, family.paths[1], load_format="safetensors")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows(family, copied, encoding):
    (copied / CONFIG).write_text((copied / CONFIG).read_text(), encoding=encoding, newline="\r\n")
    with pytest.raises(Loading):
        open_with(family.folder, [copied])
