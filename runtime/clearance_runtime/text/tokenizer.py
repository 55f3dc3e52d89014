"""A model's tokenizer, loaded without transformers wherever the model ships a tokenizer.json."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import tokenizers

from clearance_runtime.errors import StartupError
from clearance_runtime.loading.files import read_optional_json, read_text
from clearance_runtime.text.gguf_tokenizer import load_gguf_tokenizer

_OLDER_FILES = ("vocab.json", "tokenizer.model", "vocab.txt")
_PIECE_LENGTH = 2**16
_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")


def _byte_level_alphabet() -> dict[str, int]:
    """Byte-level BPE spells printable bytes as themselves, and the rest as code points from 256 on."""
    printable = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
    others = [byte for byte in range(256) if byte not in printable]
    return {chr(byte): byte for byte in printable} | {chr(256 + index): byte for index, byte in enumerate(others)}


_BYTE_OF = _byte_level_alphabet()


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        """Or a GGUF file."""
        if folder.is_file():
            self._backend, self.config = load_gguf_tokenizer(folder)
        else:
            self.config = read_optional_json(folder / "special_tokens_map.json")
            self.config |= read_optional_json(folder / "tokenizer_config.json")
            self._backend = _load(folder, self.config)
        self._backend.no_truncation()
        self._backend.no_padding()
        self.named_tokens = _named_tokens(self.config)  # bos_token and the like, which chat templates read
        self._added = self._backend.get_added_tokens_decoder()
        self.special_ids = frozenset(token for token, added in self._added.items() if added.special)
        self.size: int = self._backend.get_vocab_size()
        self._byte_level = "ByteLevel" in repr(self._backend.decoder)
        self._bytes: dict[int, bytes] = {}

    @property
    def eos_token_id(self) -> int | None:
        return self.token_id(self.named_tokens["eos_token"]) if "eos_token" in self.named_tokens else None

    @cached_property
    def num_leading_tokens(self) -> int:
        """How many tokens `add_special_tokens` puts before a text."""
        owners = self._backend.encode("a").sequence_ids
        return int(owners.index(0)) if 0 in owners else 0

    def sample_layout(self, pair: bool) -> tuple[list[int], list[int | None], list[int]]:
        """The tokens of a short text or pair, the text that each came from unless it is special, and their types."""
        encoding = self._backend.encode("a", "b" if pair else None)
        return encoding.ids, encoding.sequence_ids, encoding.type_ids

    def token_id(self, spelling: str) -> int | None:
        token: int | None = self._backend.token_to_id(spelling)
        return token

    def spelling(self, token: int) -> str:
        """The token as the vocabulary writes it."""
        return self._backend.id_to_token(token) or ""

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        # Only the batch call lets go of the GIL, which the HTTP loop needs meanwhile.
        tokens: list[int] = self._backend.encode_batch_fast([text], add_special_tokens=add_special_tokens)[0].ids
        return tokens

    def surely_exceeds(self, text: str, limit: int) -> bool:
        """Tells at once what tokenizing megabytes would take seconds and gigabytes to find out."""
        count = 0
        if len(text) > max(_PIECE_LENGTH, 8 * limit):
            for start in range(0, len(text), _PIECE_LENGTH):
                count += len(self.encode(text[start : start + _PIECE_LENGTH], add_special_tokens=False))
                if count > 2 * limit:  # a wide margin for the tokens that the cuts have split
                    return True
        return False

    def decode(self, tokens: Iterable[int], skip_special_tokens: bool = False) -> str:
        text: str = self._backend.decode(list(tokens), skip_special_tokens=skip_special_tokens)
        return text

    def decode_many(self, tokens: list[int]) -> str:
        """As `decode`, but the HTTP loop runs meanwhile."""
        text: str = self._backend.decode_batch([tokens], skip_special_tokens=False)[0]
        return text

    def token_bytes(self, token: int) -> bytes:
        """What the token adds in the middle of a text. That may be part of a character."""
        if token not in self._bytes:
            self._bytes[token] = self._find_bytes(token)
        return self._bytes[token]

    def token_text(self, token: int) -> str:
        return self.token_bytes(token).decode(errors="replace")

    def to_json(self) -> str:
        serialized: str = self._backend.to_str()
        return serialized

    def _find_bytes(self, token: int) -> bytes:
        spelling = self.spelling(token)
        if self._byte_level:
            if token in self._added or not all(char in _BYTE_OF for char in spelling):
                return spelling.encode()
            return bytes(_BYTE_OF[char] for char in spelling)
        if byte := _BYTE_TOKEN.fullmatch(spelling):
            return bytes.fromhex(byte[1])
        # Decoders drop the space before a text's first word, so decode the token as the second of two.
        return self.decode([token, token])[len(self.decode([token])) :].encode()


def _load(folder: Path, config: dict[str, Any]) -> Any:
    path = folder / "tokenizer.json"
    if not path.is_file() and not any((folder / name).is_file() for name in _OLDER_FILES):
        fix = "add tokenizer.json, name a --tokenizer that has one, or pass --skip-tokenizer-init and send token ids"
        raise StartupError("InvalidModel", f"{folder} holds no tokenizer (Mistral's tekken.json is not read); {fix}")
    try:
        if not path.is_file():
            from transformers import AutoTokenizer

            return AutoTokenizer.from_pretrained(folder, trust_remote_code=False).backend_tokenizer
        backend = tokenizers.Tokenizer.from_str(read_text(path))
        _add_configured_tokens(backend, config)
    except StartupError:
        raise
    except Exception as error:  # tokenizers raises plain Exception
        raise StartupError("InvalidModel", f"cannot load the tokenizer in {folder}: {error}") from None
    return backend


def _add_configured_tokens(backend: Any, config: dict[str, Any]) -> None:
    """Fine-tunes often list a new token in tokenizer_config.json alone."""
    listed = sorted((int(token), fields) for token, fields in (config.get("added_tokens_decoder") or {}).items())
    present = {added.content for added in backend.get_added_tokens_decoder().values()}
    missing = [tokenizers.AddedToken(**fields) for _, fields in listed if fields["content"] not in present]
    if missing:
        backend.add_tokens(missing)
    present.update(added.content for added in missing)
    if named := [spelling for spelling in _named_tokens(config).values() if spelling not in present]:
        backend.add_special_tokens(named)


def _named_tokens(config: dict[str, Any]) -> dict[str, str]:
    extra = config.get("extra_special_tokens")
    named = {}
    for name, value in (config | (extra if isinstance(extra, dict) else {})).items():
        spelling = value.get("content") if isinstance(value, dict) else value
        if name.endswith("_token") and isinstance(spelling, str) and spelling:
            named[name] = spelling
    return named
