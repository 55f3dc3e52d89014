"""The requests that give a hub model's facts."""

import json
import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from clearance.facts.model import Gap, Missing, ModelFacts
from clearance.facts.modules import MODULES_FILE, lacks_a_config, read_modules
from clearance.inputs.containers import mapping, mappings

if TYPE_CHECKING:
    import httpx

MAX_CONFIG_BYTES = 2 * 2**20
CONFIG_FILE, ADAPTER_FILE = "config.json", "adapter_config.json"
MODELOPT_FILE = "hf_quant_config.json"
QUANTIZATION_FILES = (MODELOPT_FILE, "quantize_config.json", "quant_config.json")  # the others are GPTQ's and AWQ's
STORAGE_DOMAINS = (".hf.co", ".huggingface.co")  # where the hub sends a request for a large file
_HUB_ID = re.compile(r"(\w[-.\w]{0,95}/)?\w[-.\w]{0,95}", re.ASCII)
_GGUF_TYPE = re.compile(r"([A-Z]{1,8}-)?([IT]?Q\d|B?F16|F32|MXFP4)\w{0,16}", re.ASCII)


@dataclass(frozen=True)
class HubConfig:
    endpoint: str = "https://huggingface.co"
    token: str | None = field(default=None, repr=False)
    ca_file: str | None = None
    offline: bool = False
    deadline: float = 3.0  # seconds for all of one workload's look-ups
    cache_dir: Path | None = None  # huggingface_hub's downloads, read when the hub cannot be
    follows_to_storage: bool = False  # for a GGUF file's header; the operator talks to one host only

    @classmethod
    def from_env(cls, env: Mapping[str, str] = os.environ, *, deadline: float = 10.0) -> "HubConfig":
        """Read the variables that huggingface_hub reads."""
        cache_home = env.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        home = Path(env.get("HF_HOME") or Path(cache_home, "huggingface"))
        token = env.get("HF_TOKEN") or env.get("HUGGING_FACE_HUB_TOKEN")
        token_file = env.get("HF_TOKEN_PATH") or home / "token"
        if not token and os.path.isfile(token_file) and os.access(token_file, os.R_OK):
            token = Path(token_file).read_text(errors="replace")
        bundle = env.get("REQUESTS_CA_BUNDLE")  # huggingface_hub before 1.0 reads it, and httpx only SSL_CERT_FILE
        return cls(
            ca_file=bundle if bundle and os.path.isfile(bundle) else None,
            endpoint=env.get("HF_ENDPOINT") or cls.endpoint,
            token=(token or "").strip() or None,
            offline=env.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"),
            deadline=deadline,
            cache_dir=Path(env.get("HF_HUB_CACHE") or home / "hub"),
        )


class NoAnswer(Exception):
    def __init__(self, missing: Missing) -> None:
        super().__init__(missing)
        self.missing = missing


def is_hub_id(name: str) -> bool:
    return _HUB_ID.fullmatch(name) is not None and ".." not in name and not name.endswith(".gguf")


def split_gguf_reference(name: str) -> tuple[str, str] | None:
    """The repository and the type in a name such as org/model-GGUF:Q4_K_M."""
    repository, _, kind = name.rpartition(":")
    is_reference = "/" in repository and is_hub_id(repository) and _GGUF_TYPE.fullmatch(kind)
    return (repository, kind) if is_reference else None


def is_hubs_refusal(status: int, headers: Mapping[str, str]) -> bool:
    """Whether the hub itself said no. A proxy's page, or a mirror's bare 404, says nothing about the model."""
    if status not in (401, 403, 404):
        return False
    if "x-error-code" in headers or "x-error-message" in headers:
        return True
    # A mirror may pass on the hub's 401 and drop those headers. A proxy's own is a page, or asks for its own login.
    is_page = re.search("^text/|html", headers.get("content-type", "").lower())
    asks_for_bearer = headers.get("www-authenticate", "bearer").lower().startswith("bearer")
    return status == 401 and asks_for_bearer and not is_page


def parse_config(raw: bytes | str, name: str, commit: str | None = None) -> ModelFacts | Missing:
    if len(raw) > MAX_CONFIG_BYTES:
        return Missing(Gap.UNREADABLE, f"it is over {MAX_CONFIG_BYTES // 2**20} MiB")
    try:
        config = json.loads(raw.removeprefix("\ufeff") if isinstance(raw, str) else raw)
    except (ValueError, RecursionError) as error:
        return Missing(Gap.UNREADABLE, f"it is not JSON: {error}")
    if not isinstance(config, dict):
        return Missing(Gap.UNREADABLE, "it is not a JSON object")
    return ModelFacts(config, name, commit)


def with_modelopt(model: ModelFacts, file: ModelFacts | Missing) -> ModelFacts:
    """Older ModelOpt checkpoints keep their quantization_config in a file, which vLLM merges in as this does."""
    section = mapping(file.config, "quantization") if isinstance(file, ModelFacts) else {}
    if model.quantization or not isinstance(section.get("quant_algo"), str):
        return model
    return replace(model, config={**model.config, "quantization_config": {**section, "quant_method": "modelopt"}})


def parse_parameters(counts: Any) -> dict[str, int] | None:
    valid = isinstance(counts, dict) and all(type(count) is int and 0 <= count < 2**63 for count in counts.values())
    return dict(counts) if valid and counts else None


class Hub:
    """Safe to share between threads. httpx is imported on the first request, which an offline check never makes."""

    def __init__(self, config: HubConfig) -> None:
        self._config = config
        self._client: httpx.Client | None = None
        self._lock = threading.Lock()

    def config(self, name: str, revision: str, file: str = CONFIG_FILE) -> ModelFacts | Missing:
        reply = self._get(f"/{name}/resolve/{quote(revision, safe='')}/{file}")
        if isinstance(reply, Missing):
            return reply
        status, headers, body = reply
        if status == 200:
            return _served_config(body, name, headers.get("x-repo-commit", ""))
        return self._refusal(name, revision, *reply)

    def files(self, name: str, revision: str) -> list[str]:
        """Raises `NoAnswer`."""
        with self._open(f"/api/models/{name}/revision/{quote(revision, safe='')}?expand[]=siblings") as (
            reply,
            headers,
        ):
            body = _limited_body(reply)
            if reply.status_code != 200:
                raise NoAnswer(self._refusal(name, revision, reply.status_code, headers, body))
        listing = parse_config(body, name)
        if isinstance(listing, Missing):
            raise NoAnswer(Missing(Gap.HUB_DOWN, "it lists no files"))
        return [str(file.get("rfilename")) for file in mappings(listing.config.get("siblings"))]

    @contextmanager
    def stream(self, name: str, revision: str, file: str) -> Iterator[tuple[Iterator[bytes], int | None]]:
        """A large file's bytes, for as long as they are wanted, and its size if that is known. Raises `NoAnswer`."""
        path = f"/{name}/resolve/{quote(revision, safe='')}/{quote(file)}"
        with self._open(path, to_storage=self._config.follows_to_storage) as (reply, headers):
            if reply.status_code != 200 or "html" in headers.get("content-type", ""):
                raise NoAnswer(self._refusal(name, revision, reply.status_code, headers, _limited_body(reply)))
            length = "" if "content-encoding" in reply.headers else reply.headers.get("content-length", "")
            yield reply.iter_bytes(), int(length) if length.isdecimal() else None

    def _refusal(self, name: str, revision: str, status: int, headers: Mapping[str, str], body: bytes) -> Missing:
        code = headers.get("x-error-code")
        if not is_hubs_refusal(status, headers) or (_is_page(body) and not code):
            return Missing(Gap.HUB_DOWN, f"HTTP {status}" if status >= 429 else f"HTTP {status} from a proxy or mirror")
        if code == "GatedRepo" or status == 403:
            return Missing(Gap.NO_ACCESS)
        if code == "EntryNotFound":
            return Missing(Gap.UNREADABLE, "the repository has none")
        if code == "RevisionNotFound":
            return Missing(Gap.NOT_FOUND, f"{name} has no revision {revision} on the hub")
        if status == 401 and self._config.token and code != "RepoNotFound":
            return Missing(Gap.NO_ACCESS)
        # To a stranger, the hub answers 401 for private and absent models alike.
        return Missing(Gap.NOT_FOUND, f"the hub has no {'' if self._config.token else 'public '}model {name}")

    def described(self, model: ModelFacts, revision: str) -> ModelFacts:
        """With what the hub knows of the repository's other files, if it answers."""
        # A mirror's API may not know the commit that its files name.
        info = (model.commit and self._info(model.name, model.commit)) or self._info(model.name, revision)
        files = [file.get("rfilename") for file in mappings(info.get("siblings"))]
        if MODELOPT_FILE in files and not model.quantization:
            model = with_modelopt(model, self.config(model.name, revision, MODELOPT_FILE))
        return replace(
            model,
            parameters=parse_parameters(mapping(info, "safetensors").get("parameters")),
            has_pooling_modules=MODULES_FILE in files,
            has_quantization_file=any(name in files for name in QUANTIZATION_FILES),
            is_whole=any(str(name).endswith(".safetensors") for name in files),
        )

    def with_modules(self, model: ModelFacts, revision: str) -> ModelFacts:
        """With its sentence-transformers files, if the hub gives them all."""

        def read(file: str) -> bytes | None:
            reply = self._get(f"/{model.name}/resolve/{quote(revision, safe='')}/{file}")
            if isinstance(reply, Missing) or reply[0] not in (200, 404) or (reply[0] == 200 and _is_page(reply[2])):
                raise NoAnswer(Missing(Gap.HUB_DOWN))
            return reply[2] if reply[0] == 200 else None

        try:
            # A mirror may list no files, and a model with no head is likely to have these.
            may_have = not model.is_whole and (model.architecture or "").endswith("Model")
            files = read_modules(read) if model.has_pooling_modules or may_have else {}
        except NoAnswer:
            return model
        if not files:
            return model
        return replace(model, has_pooling_modules=True, module_files=None if lacks_a_config(files) else files)

    def _info(self, name: str, revision: str) -> Mapping[str, Any]:
        path = f"/api/models/{name}/revision/{quote(revision, safe='')}"
        reply = self._get(f"{path}?expand[]=safetensors&expand[]=siblings")
        if isinstance(reply, Missing) or reply[0] != 200:
            return {}
        try:
            return mapping(json.loads(reply[2]))
        except (ValueError, RecursionError):
            return {}

    def _get(self, path: str) -> tuple[int, dict[str, str], bytes] | Missing:
        try:
            with self._open(path) as (reply, headers):
                return reply.status_code, headers, _limited_body(reply)
        except NoAnswer as error:
            return error.missing

    @contextmanager
    def _open(self, path: str, *, to_storage: bool = False) -> Iterator[tuple["httpx.Response", dict[str, str]]]:
        """The reply after redirects, with their headers too. What the caller itself raises passes through."""
        import httpx

        cause, is_open = "too many redirects", False
        try:
            client = self._connect()
            start = url = httpx.URL(self._config.endpoint.rstrip("/") + path)
            headers: dict[str, str] = {}
            for _ in range(5):
                request = client.build_request("GET", url)
                if (url.scheme, url.netloc) != (start.scheme, start.netloc):
                    if not (to_storage and url.scheme == "https" and url.host.endswith(STORAGE_DOMAINS)):
                        cause = f"it redirects to another host, {url.host}"
                        break
                    request.headers.pop("authorization", None)  # the address is signed
                with closing(client.send(request, stream=True)) as reply:
                    headers.pop("content-type", None)
                    headers |= dict(reply.headers)  # the commit comes with the redirect
                    if is_open := not reply.has_redirect_location:
                        yield reply, headers
                        return
                    url = url.join(reply.headers["location"])
        except httpx.LocalProtocolError:  # its text would show the header
            cause = "the token holds characters that HTTP cannot send"
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
            if is_open and isinstance(error, ValueError):
                raise
            cause = str(error) or type(error).__name__
        raise NoAnswer(Missing(Gap.HUB_DOWN, cause))

    def _connect(self) -> "httpx.Client":
        import httpx

        with self._lock:
            if self._client is None:
                context = httpx.create_ssl_context()
                if self._config.ca_file:
                    context.load_verify_locations(self._config.ca_file)
                headers = {"authorization": f"Bearer {self._config.token}"} if self._config.token else {}
                # Longer than the deadline, so that a late answer still reaches the cache.
                self._client = httpx.Client(verify=context, headers=headers, timeout=self._config.deadline + 10)
            return self._client


def _served_config(body: bytes, name: str, commit: str) -> ModelFacts | Missing:
    found = parse_config(body, name, commit if re.fullmatch("[0-9a-f]{40}", commit) else None)
    if isinstance(found, Missing) and _is_page(body):
        return Missing(Gap.HUB_DOWN, "a proxy answered with a web page")
    return found


def _is_page(body: bytes) -> bool:
    return body.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<")


def _limited_body(reply: "httpx.Response") -> bytes:
    body = bytearray()
    for chunk in reply.iter_bytes():
        body += chunk
        if len(body) > MAX_CONFIG_BYTES:
            break
    return bytes(body)
