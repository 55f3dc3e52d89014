import json
import re
import ssl
import threading
import zlib
from itertools import count

import pytest

from clearance.cli import main
from clearance.commands.verify import base_url
from clearance.verify import client
from tests.plan.verify.parrot import MODEL, Parrot
from tools.cluster import free_port
from tools.cluster.certificates import Authority

PLAN = {
    "engine": "vllm",
    "maxModelLen": 2048,
    "maxNumSeqs": 64,
    "maxNumBatchedTokens": 512,
    "attentionBoundaries": [1024, 8192],
    "graphs": {"captureSizes": [1, 2, 4, 8, 16]},
    "encoder": {"limitPerPrompt": {"image": 1}},
}
CHUNKED = {
    "architectures": ["Llama4ForCausalLM"],
    "model_type": "llama4_text",
    "attention_chunk_size": 512,
    "hidden_size": 1024,
    "max_position_embeddings": 2048,
    "num_attention_heads": 8,
    "num_hidden_layers": 4,
}


@pytest.fixture
def verify(capsys, monkeypatch):
    """Returns the exit status, and the checks by name or else what was printed."""
    monkeypatch.setattr(client, "RETRY_SECONDS", 0)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)

    def run(server, *flags):
        with server:
            status = main(["verify", server.url, "--seed=0", "--budget=3600", "-o", "json", *flags])
        out, err = capsys.readouterr()
        if status == 2:
            assert not out
            return status, err
        report = json.loads(out)
        assert report["verdict"] == ("fail" if status else "pass")
        assert all(list(check) == ["name", "passed", "detail"] for check in report["checks"])
        return status, {check["name"]: check for check in report["checks"]}

    return run


def named(checks, passed):
    return [name for name, check in checks.items() if check["passed"] is passed]


def test_a_plan_aims_the_checks(verify):
    server = Parrot(plan=PLAN)
    status, checks = verify(server)

    assert (status, named(checks, None)) == (0, ["boundary-8192"])
    assert named(checks, True) == [
        "single", "batch-3", "batch-8", "prefix-cache", "long-context", "boundary-1024", "prefill-chunk", "image",
        "batch-16", "batch-17", "batch-33",
    ]  # fmt: skip
    lengths = {row.tokens for row in server.rows}
    assert 2000 < max(lengths) < 2048
    assert any(1024 + 58 < length < 1150 for length in lengths) and any(512 < length < 530 for length in lengths)
    repeated = [row for row in server.rows if row.cached and row.tokens > 200]
    assert len(repeated) == 1, "nothing else may be answered from a prefix cache"


@pytest.mark.parametrize(
    ("is_wrong", "failed", "words"),
    [
        (lambda row: True, ["single"], "wrong even alone.*weights"),
        (lambda row: row.batch == 1, ["single"], "right in a batch of 8, wrong alone"),
        (lambda row: row.batch == 8, ["batch-8"], "right alone, wrong in a batch of 8.*cudagraphMode"),
        (lambda row: row.index == 16, ["batch-17", "batch-33"], "wrong in a batch of 17"),
        (lambda row: row.cached, ["prefix-cache"], "right the first time, wrong from the prefix cache"),
        (lambda row: row.tokens > 1024, ["long-context", "boundary-1024"], "short prompt, wrong at 2,0.. tokens"),
        (lambda row: 1024 < row.tokens < 1200, ["boundary-1024"], "wrong past .* 1,024 tokens.*PIECEWISE"),
        (lambda row: 512 < row.tokens < 560, ["prefill-chunk"], "maxNumBatchedTokens"),
    ],
)
def test_a_failure_names_its_contrast_and_a_suspect(verify, is_wrong, failed, words):
    status, checks = verify(Parrot(is_wrong, plan=PLAN))

    assert (status, named(checks, False)) == (1, failed)
    assert re.search(words, checks[failed[0]]["detail"])


@pytest.mark.parametrize("seed", range(20))
def test_a_model_that_slips_on_one_prompt_in_thirty_is_not_failed(verify, seed):
    server = Parrot(lambda row: zlib.crc32(row.prompt.encode()) % 30 == 0, plan=PLAN | {"encoder": None})
    assert verify(server, f"--seed={seed}")[0] == 0


@pytest.mark.parametrize("by_character", [False, True])
@pytest.mark.parametrize("tells_context", [False, True])
@pytest.mark.parametrize("context", [320, 777, 5000])
def test_the_longest_prompt_is_near_the_end_whatever_the_tokenizer(verify, context, tells_context, by_character):
    server = Parrot(context=context, tells_context=tells_context, by_character=by_character)
    status, checks = verify(server)

    assert status == 0 and checks["single"]["passed"] and checks["batch-8"]["passed"]
    assert max(row.tokens for row in server.rows) > 0.93 * context - 180


def test_a_server_that_takes_only_openais_fields_and_one_prompt_is_checked(verify):
    def is_strict(path, body):
        if body and (set(body) - {"model", "prompt", "max_tokens", "temperature"} or isinstance(body["prompt"], list)):
            return 400, {"error": "unknown field"}
        return None

    status, checks = verify(Parrot(intercept=is_strict))
    assert (status, named(checks, None)) == (0, [])


def test_a_busy_server_is_not_a_wrong_one(verify):
    turns = count()
    status, checks = verify(Parrot(intercept=lambda path, body: (429, {}) if next(turns) % 3 else None))
    assert (status, named(checks, None)) == (0, [])


def test_what_does_not_fit_the_budget_does_not_apply(verify):
    over = threading.Event()

    def stalls_on_batches(path, body):
        if body and isinstance(body["prompt"], list):
            over.wait()

    status, checks = verify(Parrot(intercept=stalls_on_batches), "--budget=3")
    over.set()

    assert (status, named(checks, True)) == (0, ["single"])
    assert "budget" in checks["batch-3"]["detail"]


@pytest.mark.parametrize(
    "reply", [(500, {"error": "EngineDeadError\x1b[2J"}), (200, b"<html>"), (200, {"choices": []})]
)
def test_an_error_is_a_failure(verify, reply):
    def errs_on_long_prompts(path, body):
        return reply if body and len(body["prompt"]) > 4000 else None

    status, checks = verify(Parrot(intercept=errs_on_long_prompts))

    assert (status, named(checks, False)) == (1, ["long-context"])
    assert checks["long-context"]["detail"].isprintable()


@pytest.mark.parametrize(
    ("reply", "passed"),
    [("It is white.", False), ("Red.", False), ("!!!! }} ort", False), ("The user wants me to", None), ("", None)],
)
def test_an_image_fails_only_a_model_that_is_blind_or_garbled(verify, reply, passed):
    server = Parrot(plan=PLAN, chat=lambda content: reply if len(content) == 2 else "yellow")
    assert verify(server)[1]["image"]["passed"] is passed


@pytest.mark.parametrize(
    ("server", "flags", "words"),
    [
        ({"key": "the-key"}, [], "set OPENAI_API_KEY"),
        ({}, ["--model=other"], "the model other does not exist"),
        ({"intercept": lambda path, body: body and (404, {})}, [], "neither generates text"),
        ({"intercept": lambda path, body: (302, {})}, [], "HTTP 302"),
        ({"intercept": lambda path, body: (200, {"data": []})}, [], "name one with --model"),
        ({"intercept": lambda path, body: body and (503, {})}, ["--budget=1"], "busy"),
        ({"context": 16}, [], "the prompt is too long"),
        ({}, ["--plan=absent.json"], "absent.json: No such file"),
    ],
)
def test_what_cannot_be_run_says_why(verify, server, flags, words):
    status, error = verify(Parrot(**server), *flags)
    assert status == 2 and words in error


@pytest.mark.parametrize("url", ["http://127.0.0.1:{}", "", "ftp://x", "http://x:port", "http://u:p@x"])
def test_a_bad_or_dead_address_cannot_be_run(verify, capsys, url):
    assert main(["verify", url.format(free_port())]) == 2
    assert capsys.readouterr().err.startswith("clearance verify: ")


@pytest.mark.parametrize("url", ["host:80", "http://host:80/", " http://host:80/v1/", "http://host:80/v1/completions"])
def test_an_address_may_have_any_usual_form(url):
    assert base_url(url) == "http://host:80"


def test_the_key_is_sent_and_never_shown(verify, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-key\n")
    assert verify(Parrot(key="the-key"), f"--model={MODEL}")[0] == 0
    status, error = verify(Parrot(key="another"))
    assert status == 2 and "the-key" not in error


def test_a_certificate_is_verified_unless_waived(verify, tmp_path):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*Authority(tmp_path).issue("server", ["127.0.0.1"]))

    assert "CERTIFICATE_VERIFY_FAILED" in verify(Parrot(tls=tls))[1]
    assert verify(Parrot(tls=tls), "--insecure")[0] == 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_plan_of_check_gives_a_models_chunks(verify, capsys, tmp_path, encoding):
    (tmp_path / "config.json").write_text(json.dumps(CHUNKED))
    assert main(["check", "-o", "json", "--accelerator=H100-80GB", "--", "vllm", "serve", str(tmp_path)]) == 0
    (tmp_path / "plan.json").write_text(capsys.readouterr().out, encoding)

    _, checks = verify(Parrot(lambda row: 512 < row.tokens < 700), f"--plan={tmp_path / 'plan.json'}")
    assert named(checks, False) == ["boundary-512"]


def test_the_table_and_the_progress(capsys):
    with Parrot(lambda row: row.batch == 8) as server:
        assert main(["verify", server.url]) == 1
    out, err = capsys.readouterr()

    assert re.search(r"^batch-8 +FAIL +right alone, wrong in a batch of 8", out, re.MULTILINE)
    assert out.endswith("FAIL: 5 passed, 1 failed, 0 did not apply\n")
    assert re.search(r"\[ *\d+ s\] long-context", err)
