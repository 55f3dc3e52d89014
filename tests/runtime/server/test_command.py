"""`clearance serve` as a process."""

import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import openai
import pytest

from clearance_runtime import cli, termination
from clearance_runtime.server.serve import bind
from tests.runtime.server.live import HELLO, eventually
from tools.cluster import free_port

# The command itself, with each step held for as long as the file $HOLD exists, and failing if it says so.
CONTROLLED = """
import os, pathlib, sys, time
import triton  # as a vision model's processor does
from clearance_runtime.cli import main
from clearance_runtime.engine.engine import Engine
hold, step = pathlib.Path(os.environ["HOLD"]), Engine.step
def held_step(engine):
    while hold.exists():
        if hold.is_dir():
            raise RuntimeError("device\\nlost")
        time.sleep(0.01)
    return step(engine)
Engine.step = held_step
sys.exit(main(sys.argv[1:]))
"""


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(folder, tmp_path):
    port = free_port()
    environment = {"HOLD": tmp_path / "hold", "CLEARANCE_TERMINATION_LOG": tmp_path / "log", "VLLM_API_KEY": "secret\n"}
    flags = ["--host", "127.0.0.1", "--port", str(port), "--max-num-seqs", "4", "--shutdown-timeout", "300"]
    command = [sys.executable, "-c", CONTROLLED, folder, *flags]
    process = subprocess.Popen(command, env=os.environ | environment, start_new_session=True)
    try:
        eventually(lambda: process.poll() is not None or accepts(port), seconds=300)
        with openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="secret", max_retries=0) as client:
            yield process, client
    finally:
        process.kill()
        process.wait()


def http_process(process):
    """Its folder under /proc."""
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if f"PPid:\t{process.pid}\n" in status.read_text():
                return status.parent
    raise AssertionError("the server has no second process")


def has_ended(process_folder):
    with suppress(OSError):
        return "State:\tZ" in (process_folder / "status").read_text()
    return True


def held_stream(client, folder, tmp_path):
    (tmp_path / "hold").touch()
    arguments = {"max_tokens": 50, "stream": True, "extra_body": {"ignore_eos": True}}
    return client.chat.completions.create(model=str(folder), messages=HELLO, **arguments)


def test_sigterm_to_the_whole_group_finishes_running_requests_then_exits(folder, tmp_path):
    with running(folder, tmp_path) as (process, client):
        assert httpx.get(f"{client.base_url}models", trust_env=False, timeout=120).status_code == 401
        stream = held_stream(client, folder, tmp_path)
        os.killpg(process.pid, signal.SIGTERM)
        eventually(lambda: not accepts(client.base_url.port))
        (tmp_path / "hold").unlink()
        assert [chunk.choices[0].finish_reason for chunk in stream] == [None] * 50 + ["length"]
        assert process.wait(120) == 0
    assert not (tmp_path / "log").exists()


def test_a_second_signal_ends_running_requests(folder, tmp_path):
    with running(folder, tmp_path) as (process, client):
        stream = held_stream(client, folder, tmp_path)
        process.send_signal(signal.SIGTERM)
        eventually(lambda: not accepts(client.base_url.port))
        process.send_signal(signal.SIGINT)
        with pytest.raises(openai.APIError, match="shutting down"):
            list(stream)
        (tmp_path / "hold").unlink()
        assert process.wait(120) == 0


def test_killing_the_engine_fails_open_requests_and_ends_the_http_server(folder, tmp_path, capfd):
    with running(folder, tmp_path) as (process, client):
        stream, http = held_stream(client, folder, tmp_path), http_process(process)
        process.kill()
        with pytest.raises(openai.APIError, match="the engine failed: its process has ended"):
            list(stream)
        eventually(lambda: has_ended(http))
    assert "the engine's process has ended" in capfd.readouterr().err


def test_killing_the_http_server_ends_the_engine_with_the_cause(folder, tmp_path):
    with running(folder, tmp_path) as (process, client):
        assert client.completions.create(model=str(folder), prompt="a", extra_body={"guided_regex": "ok"}).choices
        http = http_process(process)
        assert "libtorch" not in (http / "maps").read_text()
        os.kill(int(http.name), signal.SIGKILL)
        assert process.wait(120) == 1
    assert (tmp_path / "log").read_text().startswith("EngineDied: the HTTP server's process was ended by signal 9")


def test_a_dead_engine_ends_the_process_with_its_cause(folder, tmp_path, capfd):
    with running(folder, tmp_path) as (process, client):
        (tmp_path / "hold").mkdir()
        with pytest.raises(openai.InternalServerError):
            client.chat.completions.create(model=str(folder), messages=HELLO)
        assert process.wait(120) == 1
    assert (tmp_path / "log").read_text() == "EngineDied: RuntimeError: device; lost\n"
    assert capfd.readouterr().err.endswith("EngineDied: RuntimeError: device\nlost\n")


@pytest.fixture
def fail_to_start(monkeypatch, tmp_path, capsys, caplog):
    monkeypatch.setenv("CLEARANCE_TERMINATION_LOG", str(tmp_path / "log"))
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "false")
    monkeypatch.setenv("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)

    def run(model, *flags, port=0):
        assert cli.main([str(model), "--host", "127.0.0.1", "--port", str(port), *flags]) == 1
        assert "Traceback" not in capsys.readouterr().err + caplog.text
        [line] = (tmp_path / "log").read_text().splitlines()
        return line

    return run


@pytest.mark.parametrize(
    ("flags", "reason", "cause"),
    [
        (["--max-num-sequences", "4"], "PlanDenied", "--max-num-sequences"),
        (["--max-model-len", "4096"], "PlanDenied", "1024"),
        (["--chat-template", "missing.jinja"], "InvalidChatTemplate", "missing.jinja"),
        (["--chat-template", "{% if %}"], "InvalidChatTemplate", "line 1"),
        (["--ssl-certfile", "missing.pem"], "InvalidArguments", "--ssl-certfile"),
        (["--reasoning-parser", "qwen3", "--skip-tokenizer-init"], "InvalidArguments", "</think>"),
        (["--generation-config", "missing"], "InvalidArguments", "--generation-config"),
        (["--override-generation-config", '{"top_p": 2}'], "InvalidArguments", "top_p"),
        (["--override-generation-config", '{"num_beams": 2}'], "InvalidArguments", "num_beams"),
        (["--tokenizer", "./missing"], "ModelNotFound", "--tokenizer: ./missing"),
    ],
)
def test_a_wrong_flag_leaves_one_clear_line_before_any_weights_are_read(
    fail_to_start, folder, tmp_path, flags, reason, cause
):
    weightless = shutil.copytree(folder, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    line = fail_to_start(weightless, *flags)
    assert line.startswith(f"{reason}: ")
    assert cause in line.replace(",", "")


def test_a_port_in_use_is_told_before_the_model_is_read(fail_to_start, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert fail_to_start(tmp_path, port=taken.getsockname()[1]).startswith("AddressUnavailable: ")


def test_with_no_host_both_kinds_of_address_are_served():
    with bind(None, 0) as listener:
        listener.listen()
        for host in ("127.0.0.1", "::1") if has_ipv6_loopback() else ("127.0.0.1",):
            with socket.create_connection((host, listener.getsockname()[1]), timeout=60), listener.accept()[0] as peer:
                assert peer.getpeername()[0].endswith(host)


def has_ipv6_loopback():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def test_the_termination_message_fits_what_the_kubelet_keeps(monkeypatch, tmp_path):
    monkeypatch.setenv("CLEARANCE_TERMINATION_LOG", str(tmp_path / "log"))
    termination.report("Reason: " + "日" * 5000)
    assert len((tmp_path / "log").read_bytes()) < 4096
    assert (tmp_path / "log").read_text().startswith("Reason: 日")


def test_the_termination_message_holds_no_secret(monkeypatch, tmp_path):
    monkeypatch.setenv("CLEARANCE_TERMINATION_LOG", str(tmp_path / "log"))
    monkeypatch.setenv("HF_TOKEN", "hf_abc\n")
    termination.report("Reason: bad header 'Bearer hf_abc'")
    assert (tmp_path / "log").read_text() == "Reason: bad header 'Bearer <HF_TOKEN>'\n"


def test_help(capsys):
    assert cli.main(["--help"]) == 0
    assert "--served-model-name" in capsys.readouterr().out
