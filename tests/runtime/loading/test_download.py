"""The real hub client against a small hub on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants, hf_api

from clearance_runtime import LLM
from clearance_runtime.errors import StartupError
from clearance_runtime.loading.download import fetch_configs, fetch_weights
from tests.runtime.checkpoints import save_tiny
from tests.runtime.text.vocabularies import save_byte_tokenizer

COMMIT = "c" * 40
INDEX = json.dumps({"weight_map": {"a": "one.safetensors", "b": "two.safetensors"}})
SMALL = {"config.json": "{}", "modeling.py": "code", "onnx/config.json": "{}"}
REPOSITORIES = {
    "org/single": SMALL | {"model.safetensors": "weights", "pytorch_model.bin": "the same again"},
    "org/sharded": SMALL | {"model.safetensors.index.json": INDEX, "one.safetensors": "1", "two.safetensors": "2"},
    "org/pickled": SMALL | {"pytorch_model.bin": "weights"},
    "org/empty": SMALL,
}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        self.server.requests.append((self.command, self.path))
        status, code, body = self.answer()
        self.send_response(status)
        headers = {"Content-Length": len(body), "X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(body).hexdigest()}
        for name, value in (headers | ({"X-Error-Code": code} if code else {})).items():
            self.send_header(name, value)
        self.end_headers()
        return body

    def answer(self):
        org, name, verb, *rest = (self.path.split("?")[0].removeprefix("/api/models").strip("/") + "/").split("/")
        files = REPOSITORIES.get(f"{org}/{name}")
        if name == "gated":
            return 403, "GatedRepo", b""
        if files is None:
            return 404, "RepoNotFound", b""
        if verb == "resolve":
            text = files.get("/".join(rest[1:-1]))
            return (404, "EntryNotFound", b"") if text is None else (200, "", text.encode())
        tree = [
            {"type": "file", "path": path, "size": len(text.encode()), "oid": COMMIT} for path, text in files.items()
        ]
        info = {"id": f"{org}/{name}", "sha": COMMIT, "siblings": [{"rfilename": path} for path in files]}
        return 200, "", json.dumps(tree if verb == "tree" else info).encode()

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.requests = []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(hf_api.api, "endpoint", endpoint)
    yield server
    server.shutdown()
    server.server_close()


def fetch(model):
    folder = fetch_configs(model, None)
    fetch_weights(model, folder)
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(
    ("model", "weights"),
    [
        ("org/single", ["model.safetensors"]),
        ("org/sharded", ["model.safetensors.index.json", "one.safetensors", "two.safetensors"]),
        ("org/pickled", ["pytorch_model.bin"]),
    ],
)
def test_one_copy_of_the_weights_is_fetched_once_and_no_code(hub, model, weights):
    assert fetch(model) == ["config.json", *weights]
    hub.requests.clear()
    assert fetch(model) == ["config.json", *weights]
    assert not [path for method, path in hub.requests if method == "GET" and "/resolve/" in path]
    hub.shutdown()
    hub.server_close()
    assert fetch(model) == ["config.json", *weights]


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        ("org/gated", "GatedModel"),
        ("org/absent", "ModelNotFound"),
        ("not a/model/id", "ModelNotFound"),
        ("org/empty", "InvalidModel"),
    ],
)
def test_a_model_that_cannot_be_had_says_why(hub, model, reason):
    with pytest.raises(StartupError, match=f"^{reason}: .*{model}"):
        fetch(model)


def test_another_repositorys_tokenizer_comes_with_all_its_templates(hub, tmp_path_factory, monkeypatch):
    words, model = save_byte_tokenizer(tmp_path_factory.mktemp("words"), ["Hello"]), tmp_path_factory.mktemp("model")
    files = {path.name: path.read_text() for path in words.iterdir()}
    files |= {"chat_template.jinja": "Hello", "additional_chat_templates/tool_use.jinja": "Hello{{ tools|length }}"}
    monkeypatch.setitem(REPOSITORIES, "org/words", files)
    save_tiny(model, vocab_size=264)
    llm = LLM(model, tokenizer="org/words", enforce_eager=True)
    [result] = llm.chat([{"role": "user", "content": "x"}], tools=[{}])
    assert (result.prompt, result.prompt_token_ids) == ("Hello1", [260, 16])


def test_a_hub_that_is_down_is_not_a_missing_model(hub):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(StartupError, match=r"^HubUnreachable: org/single is not cached"):
        fetch("org/single")
