"""What probes, dashboards and the operator see."""

import datetime
import ipaddress
import math
import ssl
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import httpx
import openai
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from clearance_kernels.ops.activation import gated_silu
from clearance_runtime.server.http_server import HttpServer
from tests.runtime.server.live import HELLO, MODEL, eventually, live_server

VLLM_GAUGES = ["num_requests_running", "num_requests_waiting", "kv_cache_usage_perc", "cache_config_info"]
VLLM_COUNTERS = """
    prompt_tokens generation_tokens request_success num_preemptions prefix_cache_queries prefix_cache_hits
    spec_decode_num_drafts spec_decode_num_draft_tokens spec_decode_num_accepted_tokens
    spec_decode_num_accepted_tokens_per_pos
"""
VLLM_HISTOGRAMS = """
    time_to_first_token_seconds inter_token_latency_seconds request_time_per_output_token_seconds
    e2e_request_latency_seconds request_queue_time_seconds request_prefill_time_seconds request_decode_time_seconds
    request_inference_time_seconds request_prompt_tokens request_generation_tokens request_params_n
    request_params_max_tokens iteration_tokens_total request_max_num_generation_tokens
"""


def test_metrics_have_vllms_names_and_count_what_happened(folder):
    with live_server(folder, speculative_config={"method": "ngram", "num_speculative_tokens": 2}) as server:
        for _ in range(2):
            server.complete([7] * 40, max_tokens=10, logit_bias={"7": 100})
        names = {each.name for each in server.samples() if each.labels.get("model_name") == MODEL}
        expected = [*VLLM_GAUGES, *(f"{name}_total" for name in VLLM_COUNTERS.split())]
        expected += [f"{name}_bucket" for name in VLLM_HISTOGRAMS.split()]
        assert {f"vllm:{name}" for name in expected} <= names
        assert {"clearance:encoder_graph_replays_total", "clearance:encoder_eager_total"} <= names

        metric = server.metric
        assert (metric("vllm:prompt_tokens_total", engine="0"), metric("vllm:generation_tokens_total")) == (80, 20)
        assert metric("vllm:request_success_total", finished_reason="length") == 2
        assert (metric("vllm:prefix_cache_queries_total"), metric("vllm:prefix_cache_hits_total")) == (80, 32)
        assert metric("vllm:spec_decode_num_accepted_tokens_total") == 12
        assert metric("vllm:spec_decode_num_accepted_tokens_per_pos_total", position="1") == 6
        assert metric("clearance:steps_total") == metric("vllm:iteration_tokens_total_count") == 8
        assert metric("clearance:steps_total", mode="full") == 6
        assert metric("vllm:time_to_first_token_seconds_count") == 2
        phases = sum(metric(f"vllm:request_{phase}_time_seconds_sum") for phase in ("queue", "prefill", "decode"))
        assert metric("vllm:e2e_request_latency_seconds_sum") == pytest.approx(phases)


def test_replies_are_counted_by_route_and_status(folder):
    with live_server(folder, api_key="unused", enforce_eager=True) as server:
        server.complete(max_tokens=1)
        for path in ("/v1/completions", "/a", "/b", "/ping"):
            server.http.post(path)
        replies = [each for each in server.samples() if each.name == "http_requests_total"]
    found = {(each.labels["handler"], each.labels["status"]): each.value for each in replies}
    assert found == {("/v1/completions", "2xx"): 1, ("/v1/completions", "4xx"): 1, ("none", "4xx"): 2}


def test_an_operation_that_torch_runs_in_place_of_c_is_counted(folder, monkeypatch):
    with live_server(folder, enforce_eager=True) as server:
        monkeypatch.delitem(gated_silu.versions, "CPU")
        server.complete(max_tokens=1)
        before = server.metric("clearance:kernel_fallbacks_total", op="gated_silu")
        server.complete(max_tokens=1)
        assert server.metric("clearance:kernel_fallbacks_total", op="gated_silu") == before + 2  # one for each layer


def test_plan_version_and_health(live):
    served = live.http.get("/plan").json()
    assert served.pop("verified") is True
    assert {"load", "capture", "verify"} <= served.pop("startupSeconds").keys()
    assert served == live.engine.plan.to_json()
    assert live.http.get("/version").json() == {"version": version("clearance")}
    assert [live.http.get(path).status_code for path in ("/health", "/ping")] == [200, 200]


def test_tokenize_and_detokenize(live):
    reply = live.http.post("/tokenize", json={"prompt": "ab<|end|>", "return_token_strs": True}).json()
    assert reply == {"count": 3, "max_model_len": 1024, "tokens": [64, 65, 256], "token_strs": ["a", "b", "<|end|>"]}
    assert live.http.post("/detokenize", json={"tokens": reply["tokens"]}).json() == {"prompt": "ab<|end|>"}
    assert live.http.post("/detokenize", json={"tokens": [-1]}).json()["error"]["param"] == "tokens"
    assert live.http.post("/tokenize", json={"prompt": "a", "messages": HELLO}).status_code == 400


def test_api_keys_names_origins_and_a_root_path(folder):
    options = {"api_key": ["one", "two"], "served_model_name": [MODEL, "org/alias"], "root_path": "/llm"}
    with live_server(folder, allowed_origins=["https://app.test"], **options) as server:
        with pytest.raises(openai.AuthenticationError):
            server.chat()
        for root in ("", "/llm"):
            assert {server.http.get(root + path).status_code for path in ("/health", "/metrics", "/plan")} == {200}
            assert {server.http.post(root + path).status_code for path in ("/v1/completions", "/tokenize")} == {401}

        client = server.client.with_options(api_key="two", base_url=f"{server.url}/llm/v1")
        assert [model.id for model in client.models.list()] == [MODEL, "org/alias"]
        assert client.models.retrieve("org/alias").max_model_len == 1024
        assert client.chat.completions.create(model="org/alias", messages=HELLO, max_tokens=1).model == MODEL

        def preflight(origin):
            headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
            return server.http.options("/v1/completions", headers=headers).status_code

        assert (preflight("https://app.test"), preflight("https://other.test")) == (200, 400)


def test_tls(folder, tmp_path):
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.datetime.now(datetime.UTC),
    )
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + datetime.timedelta(days=1))
    addresses = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = builder.add_extension(addresses, critical=False).sign(key, hashes.SHA256())
    pem, path = serialization.Encoding.PEM, tmp_path / "server.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)
    with live_server(folder, ssl_certfile=str(path), ssl_keyfile=str(path)) as server:
        trust = ssl.create_default_context(cafile=path)
        response = httpx.get(f"https://127.0.0.1:{server.port}/health", verify=trust, trust_env=False, timeout=120)
        assert response.status_code == 200


def test_logits_that_are_not_finite_fail_only_their_own_request(live, monkeypatch):
    sample = live.engine.sampler.sample

    def poison(logits, sequences):
        for row, sequence in enumerate(sequences):
            if sequence.tokens[0] == 13 and sequence.num_output_tokens == 2:
                logits[row, 5] = math.nan
        return sample(logits, sequences)

    solo = live.complete([14], seed=0).choices
    monkeypatch.setattr(live.engine.sampler, "sample", poison)
    with ThreadPoolExecutor(2) as pool:
        with live.paused():
            broken, healthy = (pool.submit(live.complete, [first], seed=0) for first in (13, 14))
            eventually(lambda: live.load() == 2)
        with pytest.raises(openai.InternalServerError, match="not finite"):
            broken.result()
        assert healthy.result().choices == solo
    with pytest.raises(openai.APIError, match="not finite"):
        list(live.complete([13], seed=0, stream=True))
    assert live.http.get("/health").status_code == 200


def test_a_dead_engine_fails_health_and_every_request(folder, monkeypatch):
    def fail(*_):
        raise RuntimeError("device lost")

    with live_server(folder) as server, ThreadPoolExecutor(1) as pool, monkeypatch.context() as patch:
        patch.setattr(HttpServer, "shut_down", lambda *_: None)  # to see the moment before the process exits
        patch.setattr(server.engine.sampler, "sample", fail)
        with server.paused():
            stream = server.complete(stream=True)
            whole = pool.submit(server.complete)
            eventually(lambda: server.load() == 2)
        for request in (lambda: list(stream), whole.result, server.complete):
            with pytest.raises(openai.APIError, match="the engine failed: device lost"):
                request()
        assert server.http.get("/health").status_code == 503


def test_requests_that_outlast_the_shutdown_timeout_get_an_error(folder):
    with live_server(folder) as server, server.paused():
        stream = server.complete(extra={"ignore_eos": True}, max_tokens=1000, stream=True)
        server.server.shut_down(0)
        with pytest.raises(openai.APIError, match="shutting down"):
            list(stream)
