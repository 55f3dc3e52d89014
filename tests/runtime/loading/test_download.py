"""The real hub client against a small hub on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants, hf_api

from clearance_runtime import LLM
from clearance_runtime.errors import StartupError
from clearance_runtime.loading.download import fetch_configs, fetch_model, fetch_weights
from tests.runtime.checkpoints import save_tiny
from tests.runtime.text.vocabularies import save_byte_tokenizer
from tools import hub_mirror

COMMIT = "c" * 40
INDEX = json.dumps({"weight_map": {"a": "one.safetensors", "b": "two.safetensors"}})
SMALL = {"config.json": "{}", "modeling.py": "code", "onnx/config.json": "{}"}
MODULES = json.dumps([{"type": f"sentence_transformers.models.{name}", "path": name} for name in ("Pooling", "Dense")])
MODULE_FILES = ["Dense/config.json", "Dense/pytorch_model.bin", "Pooling/config.json", "sentence_bert_config.json"]
REPOSITORIES = {
    "org/single": SMALL | {"model.safetensors": "weights", "pytorch_model.bin": "the same again"},
    "org/sharded": SMALL | {"model.safetensors.index.json": INDEX, "one.safetensors": "1", "two.safetensors": "2"},
    "org/pickled": SMALL | {"pytorch_model.bin": "weights"},
    "org/pooled": SMALL | dict.fromkeys(MODULE_FILES, "{}") | {"modules.json": MODULES},
    "org/empty": SMALL,
    "org/whole": SMALL | {"tokenizer.json": "{ }", "model.safetensors": "weights"},
}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        self.server.requests.append((self.command, self.path))
        status, code, body = self.answer()
        headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(body).hexdigest()}
        headers |= {"X-Error-Code": code} if code else {}
        status, headers, body = self.server.proxy(self.path, status, headers, body)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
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
        info = {"id": f"{org}/{name}", "sha": COMMIT, "siblings": [{"rfilename": path} for path in files]}
        return 200, "", json.dumps(info).encode()

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.requests = []
    server.proxy = lambda path, *reply: reply
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    point_at(f"http://127.0.0.1:{server.server_port}", tmp_path, monkeypatch)
    yield server
    server.shutdown()
    server.server_close()


def point_at(endpoint, cache, monkeypatch):
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setattr(hf_api.api, "endpoint", endpoint)


def page(status, at="", kind="text/html"):
    """A proxy that answers for the paths that hold `at`."""
    return lambda path, *reply: (status, {"Content-Type": kind}, b"<html>Blocked</html>") if at in path else reply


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


@pytest.mark.parametrize("model", ["org/single", "org/sharded", "org/pickled", "org/whole"])
def test_a_mirror_with_no_tree_and_two_commits_gives_every_file_from_one(model, tmp_path, monkeypatch):
    for name, text in REPOSITORIES[model].items():
        (tmp_path / "origin" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "origin" / name).write_text(text)
    with hub_mirror.running({model: tmp_path / "origin"}) as mirror:
        point_at(mirror.url, tmp_path / "cache", monkeypatch)
        folder = fetch_model(model)
    unwanted = {"modeling.py", "onnx/config.json"} | ({"pytorch_model.bin"} if model == "org/single" else set())
    assert {path.name for path in folder.iterdir()} == set(REPOSITORIES[model]) - unwanted
    assert [path.name for path in folder.parent.iterdir()] == [hub_mirror.MAIN_COMMIT]
    assert not [path for path in mirror.paths if "/tree/" in path]
    assert fetch_model(model) == folder  # now that the mirror is gone


@pytest.mark.parametrize("model", ["org/sharded", "org/pickled", "org/whole"])
def test_a_mirror_with_no_api_at_all_is_asked_for_each_file(hub, model):
    hub.proxy = page(404, at="/api/")
    assert set(fetch(model)) == set(REPOSITORIES[model]) - {"modeling.py", "onnx/config.json"}


@pytest.mark.parametrize("at", ["", "tokenizer.json", "model.safetensors"])
@pytest.mark.parametrize("status", [200, 401, 403, 404])
def test_a_proxys_page_is_not_the_hubs_word_and_leaves_nothing_behind(hub, status, at):
    unblocked, hub.proxy = hub.proxy, page(status, at)
    for _ in range(2):
        with pytest.raises(StartupError, match=r"^HubUnreachable: org/whole"):
            fetch("org/whole")
    hub.proxy = unblocked
    assert fetch("org/whole") == ["config.json", "model.safetensors", "tokenizer.json"]
    hub.proxy = page(status, at)
    assert fetch("org/whole") == ["config.json", "model.safetensors", "tokenizer.json"]


@pytest.mark.parametrize(
    ("status", "headers", "reason"),
    [
        (401, {"Content-Type": "text/plain", "X-Error-Message": "Invalid username or password."}, "ModelNotFound"),
        (401, {"X-Error-Message": "Invalid credentials in Authorization header"}, "GatedModel"),
        (401, {"X-Error-Code": "GatedRepo"}, "GatedModel"),
        (404, {"X-Error-Code": "RevisionNotFound"}, "ModelNotFound"),
        (403, {"Content-Type": "text/plain"}, "HubUnreachable"),
        (404, {}, "HubUnreachable"),
        (401, {"Content-Type": "application/json"}, "ModelNotFound"),
        (401, {"Content-Type": "application/json", "WWW-Authenticate": 'Basic realm="mirror"'}, "HubUnreachable"),
        (401, {"WWW-Authenticate": "Negotiate"}, "HubUnreachable"),
        (401, {"Content-Type": "application/xhtml+xml"}, "HubUnreachable"),
        (429, {"X-Error-Message": "Too many requests"}, "HubUnreachable"),
    ],
)
def test_only_the_hub_can_say_that_a_model_is_absent_or_gated(hub, status, headers, reason):
    hub.proxy = lambda *_: (status, headers, b"")
    with pytest.raises(StartupError, match=f"^{reason}: "):
        fetch("org/whole")


@pytest.mark.parametrize("api", ["absent", "of another commit"])
def test_weights_that_a_mirror_has_not_cached_are_no_fault_of_the_model(hub, api):
    def without_weights(path, status, headers, body):
        if "model.safetensors" in path or ".bin" in path or ("/api/" in path and api == "absent"):
            return 404, {}, b""
        return status, headers, body.replace(COMMIT.encode(), b"d" * 40)

    hub.proxy = page(404, at="/api/")
    with pytest.raises(StartupError, match=r"^InvalidModel: org/empty has none"):
        fetch("org/empty")
    hub.proxy = without_weights
    with pytest.raises(StartupError, match=r"^HubUnreachable: .*404 for model.safetensors"):
        fetch("org/whole")


def test_a_file_of_another_commit_is_never_mixed_in(hub):
    def stale_weights(path, status, headers, body):
        return status, headers | ({"X-Repo-Commit": "d" * 40} if "safetensors" in path else {}), body

    hub.proxy = stale_weights
    with pytest.raises(StartupError, match=f"^HubUnreachable: .*model.safetensors of commit {COMMIT}.*of {'d' * 40}"):
        fetch("org/whole")
    with pytest.raises(StartupError, match=f"^HubUnreachable: .*commit {'e' * 40}"):
        fetch_configs("org/whole", "e" * 40)


def test_a_branch_that_moves_during_a_start_changes_nothing(hub):
    folder = fetch_configs("org/sharded")
    hub.requests.clear()
    fetch_weights("org/sharded", folder)
    assert {path.split("/")[4] for _, path in hub.requests if "/resolve/" in path} == {COMMIT}


def test_the_download_folder_and_the_format_are_honoured(hub, tmp_path, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("downloads")
    folder = fetch_configs("org/pickled", download_dir=str(elsewhere))
    fetch_weights("org/pickled", folder)
    assert [path.parent for path in elsewhere.rglob("snapshots/*/pytorch_model.bin")] == [folder]
    assert not list(tmp_path.iterdir())
    for model in ("org/pickled", str(folder)):
        with pytest.raises(StartupError, match=r"^InvalidModel: .*safetensors"):
            fetch_weights(model, folder, "safetensors")


def test_one_gguf_model_is_fetched_and_then_found_with_no_hub(tmp_path, monkeypatch):
    (source := tmp_path / "source").mkdir()
    parts = [f"m-q4_k_m-0000{part}-of-00002.gguf" for part in (1, 2)]
    for name in ("m-Q8_0.gguf", "m-F16.gguf", *parts):
        (source / name).write_text(name)
    with hub_mirror.running({"org/m": source}) as mirror:
        point_at(mirror.url, tmp_path / "cache", monkeypatch)
        typed, named = fetch_model("org/m:Q4_K_M"), fetch_model("org/m/m-Q8_0.gguf")
        with pytest.raises(StartupError, match=r"no GGUF file for Q6_K; it has m-F16\.gguf, m-Q8_0\.gguf, m-q4"):
            fetch_model("org/m:Q6_K")
    assert (typed.read_text(), named.read_text()) == (parts[0], "m-Q8_0.gguf")
    assert sorted(path.name for path in typed.parent.iterdir()) == ["m-Q8_0.gguf", *parts]
    assert fetch_model("org/m:Q4_K_M") == typed
    (typed.parent / parts[1]).unlink()
    with pytest.raises(StartupError, match="HubUnreachable"):
        fetch_model("org/m:Q4_K_M")


def test_the_files_that_modules_json_names_are_fetched(hub):
    folder = fetch_configs("org/pooled")
    assert [name for name in MODULE_FILES if not (folder / name).exists()] == ["Dense/pytorch_model.bin"]
    fetch_weights("org/pooled", folder, module="Dense")
    assert (folder / "Dense/pytorch_model.bin").exists()
