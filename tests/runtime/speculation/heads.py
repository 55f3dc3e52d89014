"""Tiny EAGLE-3 heads in the `speculators` format, and a reference made of transformers' own layers."""

import json

import torch
import transformers
from safetensors.torch import save_file
from torch import nn
from transformers.models.llama import modeling_llama as llama

from tests.runtime.checkpoints import SHAPES, give_teeth


class Head(nn.Module):
    def __init__(self, hidden, vocab, layer_ids, words=None, **options):
        super().__init__()
        sizes = {"hidden_size": hidden, "vocab_size": vocab, "num_hidden_layers": 1, "head_dim": 16}
        self.config = transformers.LlamaConfig(**(SHAPES | sizes), attn_implementation="eager")
        self.options = {"eagle_aux_hidden_state_layer_ids": layer_ids, **options}
        self.words = torch.arange(vocab) if words is None else torch.as_tensor(words)
        self.layer_ids = layer_ids
        layer = llama.LlamaDecoderLayer(self.config, 0)
        for name in ("q_proj", "k_proj", "v_proj"):
            setattr(layer.self_attn, name, nn.Linear(2 * hidden, getattr(layer.self_attn, name).out_features, False))
        layer.hidden_norm = llama.LlamaRMSNorm(hidden)
        self.layers = nn.ModuleList([layer])
        self.embed_tokens = nn.Embedding(vocab, hidden)
        self.fc = nn.Linear(len(layer_ids) * hidden, hidden, bias=False)
        if options.get("norm_before_fc"):
            self.input_norm = llama.LlamaRMSNorm(len(layer_ids) * hidden)
        if options.get("fc_norm"):
            self.fc_norm = nn.ModuleList(llama.LlamaRMSNorm(hidden) for _ in layer_ids)
        self.norm = llama.LlamaRMSNorm(hidden)
        self.lm_head = nn.Linear(hidden, len(self.words), bias=False)
        self.rotary = llama.LlamaRotaryEmbedding(self.config)
        give_teeth(self, seed=1)

    def save(self, folder):
        folder.mkdir(exist_ok=True)
        config = {
            "architectures": ["Eagle3Speculator"],
            "speculators_model_type": "eagle3",
            "draft_vocab_size": len(self.words),
            "transformer_layer_config": self.config.to_dict(),
        }
        (folder / "config.json").write_text(json.dumps(config | self.options))
        save_file(self.state_dict() | {"d2t": self.words - torch.arange(len(self.words))}, folder / "model.safetensors")
        return folder

    def features(self, hidden_states):
        parts = [hidden_states[index] for index in self.layer_ids]
        if self.options.get("fc_norm"):
            parts = [norm(part) for norm, part in zip(self.fc_norm, parts, strict=True)]
        joined = torch.cat(parts, -1)
        return self.fc(self.input_norm(joined) if self.options.get("norm_before_fc") else joined)

    def forward(self, tokens, features):
        layer, length = self.layers[0], tokens.shape[1]
        normed = layer.hidden_norm(features)
        both = torch.cat((layer.input_layernorm(self.embed_tokens(tokens)), normed), -1)
        mask = torch.full((length, length), -torch.inf).triu(1)[None, None]
        attended, _ = layer.self_attn(both, self.rotary(features, torch.arange(length)[None]), mask)
        stream = attended + (normed if self.options.get("norm_before_residual") else features)
        stream = stream + layer.mlp(layer.post_attention_layernorm(stream))
        return self.lm_head(self.norm(stream)), self.norm(stream) if self.options.get("norm_output") else stream

    @torch.no_grad()
    def draft(self, target, tokens, count):
        tokens = torch.tensor([tokens])
        features = self.features(target(tokens[:, :-1], output_hidden_states=True).hidden_states)
        for _ in range(count):
            logits, carried = self(tokens[:, 1:], features)
            tokens = torch.cat((tokens, self.words[logits[:, -1:].argmax(-1)]), 1)
            features = torch.cat((features, carried[:, -1:]), 1)
        return tokens[0, -count:].tolist()
