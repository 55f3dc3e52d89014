"""The routes of a pooled model, through OpenAI's client where it has them."""

import base64
import json
import math
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest

from tests.runtime.pooling import tiny
from tests.runtime.pooling.tiny import TEXTS, assert_close
from tests.runtime.server.live import HELLO, MODEL, eventually, live_server

QUERY, DOCUMENTS = "who sat", ["a cat sat", "dogs", "the sky is blue"]


def served(tmp_path_factory, name):
    folder = tmp_path_factory.mktemp(name)
    reference = tiny.save(folder, name)
    with live_server(folder) as server:
        server.folder, server.reference = folder, reference
        yield server


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    yield from served(tmp_path_factory, "BertModel")


@pytest.fixture(scope="module")
def reranker(tmp_path_factory):
    yield from served(tmp_path_factory, "BertForSequenceClassification")


def embed(server, given, extra=None, **arguments):
    reply = server.client.embeddings.create(model=MODEL, input=given, extra_body=extra, **arguments)
    assert [each.index for each in reply.data] == list(range(len(reply.data)))
    return np.array([each.embedding for each in reply.data], np.float32)


def post(server, path, **body):
    return server.http.post(path, json=body).raise_for_status().json()


def test_texts_and_token_ids_as_floats_and_in_base64(embedder):
    tokens = [embedder.reference[1].encode(text) for text in TEXTS]
    found = embed(embedder, TEXTS)  # the client asks for base64
    assert_close(found, tiny.unit_rows(*embedder.reference, TEXTS, 0))
    assert np.array_equal(embed(embedder, tokens, encoding_format="float"), found)
    assert np.array_equal([embed(embedder, one)[0] for one in (TEXTS[0], tokens[1])], found[:2])

    reply = post(
        embedder, "/v1/embeddings", input=TEXTS, encoding_format="base64", embed_dtype="float16", endianness="big"
    )
    assert np.array_equal(np.frombuffer(base64.b64decode(reply["data"][0]["embedding"]), ">f2"), found[0].astype("f2"))
    assert (reply["object"], reply["model"], reply["id"][:5]) == ("list", MODEL, "embd-")
    assert reply["usage"]["prompt_tokens"] == reply["usage"]["total_tokens"] == sum(map(len, tokens))


def test_dimensions_are_cut_before_normalising(embedder):
    first = tiny.last_layer(*embedder.reference, TEXTS[0])[0, :8]
    assert_close(embed(embedder, TEXTS[0], dimensions=8)[0], first / first.norm())
    for name in ("use_activation", "normalize"):
        assert_close(embed(embedder, TEXTS[0], {name: False}, dimensions=8)[0], first)


def test_truncation_keeps_the_special_tokens(embedder):
    long = "a b " * 50_000 + "c"
    assert np.array_equal(embed(embedder, long, {"truncate_prompt_tokens": -1}), embed(embedder, "a b " * 20))
    from_the_left = {"truncate_prompt_tokens": 4, "truncation_side": "left"}
    assert np.array_equal(embed(embedder, long, from_the_left), embed(embedder, "b c"))
    assert np.array_equal(embed(embedder, [5, 6, 7], {"truncate_prompt_tokens": 2}), embed(embedder, [5, 6]))
    assert np.array_equal(embed(embedder, "b c", {"add_special_tokens": False}), embed(embedder, [5, 6]))


@pytest.mark.parametrize("path", ["/v1/rerank", "/rerank", "/v2/rerank"])
def test_reranking(reranker, path):
    expected = tiny.pair_logits(*reranker.reference, QUERY, DOCUMENTS).sigmoid()
    best = expected.argsort(descending=True).tolist()
    reply = post(reranker, path, model=MODEL, query=QUERY, documents=DOCUMENTS, top_n=2)
    assert [(one["index"], one["document"]["text"]) for one in reply["results"]] == [
        (i, DOCUMENTS[i]) for i in best[:2]
    ]
    assert_close([one["relevance_score"] for one in reply["results"]], expected[best[:2]])
    assert reply["usage"] == {"prompt_tokens": 50, "total_tokens": 50}
    [result] = post(reranker, path, query=QUERY, documents="dogs", return_documents=False)["results"]
    assert set(result) == {"index", "relevance_score"}


@pytest.mark.parametrize(
    "names", [("queries", "documents"), ("queries", "items"), ("text_1", "text_2"), ("data_1", "data_2")]
)
def test_scores(reranker, names):
    def scores(path, *texts, **others):
        return [one["score"] for one in post(reranker, path, **dict(zip(names, texts, strict=True)), **others)["data"]]

    logits = tiny.pair_logits(*reranker.reference, QUERY, DOCUMENTS)
    assert_close(scores("/score", QUERY, DOCUMENTS), logits.sigmoid())
    assert_close(scores("/v1/score", ["why", QUERY], DOCUMENTS[:2], use_activation=False)[1], logits[1])
    assert scores("/score", QUERY, "a cat sat", max_tokens_per_query=3, max_tokens_per_doc=4) == scores(
        "/score", "who", "a cat"
    )


def test_an_embedding_model_scores_by_the_cosine(embedder):
    units = tiny.unit_rows(*embedder.reference, [QUERY, *DOCUMENTS], 0)
    reply = post(embedder, "/score", queries=QUERY, documents=DOCUMENTS)
    assert_close([one["score"] for one in reply["data"]], units[1:] @ units[0])


@pytest.mark.parametrize(
    ("path", "body", "param", "cause"),
    [
        ("/v1/embeddings", {"input": []}, "input", "empty"),
        ("/v1/embeddings", {"input": [[]]}, "input", "no tokens"),
        ("/v1/embeddings", {"input": ["a", "b" * 41]}, "input", "input[1] makes 43 tokens"),
        ("/v1/embeddings", {"input": [[5, 999]]}, "input", "outside the vocabulary"),
        ("/v1/embeddings", {"input": ["a", 5]}, "input[1]", "string"),
        ("/v1/embeddings", {"input": ["a"] * 1025}, "input", "limit is 1024"),
        ("/v1/embeddings", {"input": [[5] * 300] * 1000}, "input", "300 tokens"),
        ("/v1/embeddings", {"input": "a", "dimensions": 65}, "dimensions", "1 to 64"),
        ("/v1/embeddings", {"input": "a", "dimensions": 0}, "dimensions", "1 to 64"),
        ("/v1/embeddings", {"input": "a", "dimension": 8}, "dimension", "did you mean dimensions"),
        ("/v1/embeddings", {"input": "a", "encoding_format": "bytes"}, "encoding_format", "base64"),
        ("/v1/embeddings", {"input": "a", "embed_dtype": "float16"}, "embed_dtype", "base64"),
        ("/v1/embeddings", {"input": "a", "truncate_prompt_tokens": 2}, "truncate_prompt_tokens", "3 to 42"),
        ("/v1/embeddings", {"input": "a", "truncate_prompt_tokens": 43}, "truncate_prompt_tokens", "3 to 42"),
        ("/v1/embeddings", {"messages": HELLO}, "messages", "not supported"),
        ("/score", {"queries": ["a", "b"], "documents": ["a"]}, "queries", "give one, or as many"),
        ("/score", {"queries": "a", "text_1": "a", "text_2": "b"}, "text_1", "exactly one"),
        ("/score", {"queries": "a"}, "documents", "exactly one"),
        ("/v1/rerank", {"query": "a", "documents": []}, "documents", "at least one"),
        ("/v1/rerank", {"query": "a", "documents": ["b"], "instruction": "c"}, "instruction", "not supported"),
        ("/v1/completions", {"prompt": "a"}, "model", "generates no text"),
        ("/v1/chat/completions", {"messages": HELLO}, "model", "generates no text"),
        ("/v1/responses", {"input": "a"}, "model", "generates no text"),
    ],
)
def test_bad_input_is_named(embedder, path, body, param, cause):
    reply = embedder.http.post(path, json=body)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)
    assert cause in reply.json()["error"]["message"]


def test_other_kinds_of_model_say_what_they_are(reranker, live):
    with pytest.raises(openai.BadRequestError, match="cross-encoder"):
        embed(reranker, "a")
    with pytest.raises(openai.BadRequestError, match="--runner pooling"):
        embed(live, "a")
    assert live.http.post("/v1/rerank", json={"query": "a", "documents": ["b"]}).status_code == 400
    assert reranker.http.post("/score", json={"model": "other", "queries": "a", "documents": "b"}).status_code == 404


def test_requests_share_a_step_and_are_counted(embedder):
    names = ("clearance:steps_total", "vllm:prompt_tokens_total", "vllm:request_success_total")
    before = np.array([embedder.metric(name) for name in names])
    with ThreadPoolExecutor(4) as pool:
        with embedder.paused() as held:
            replies = [pool.submit(embed, embedder, "a")]
            assert held.wait(60)
            replies += [pool.submit(embed, embedder, text) for text in ("b", "cc", ["ddd", "e"])]
            eventually(lambda: embedder.loop._commands.qsize() == 3)
        assert [len(reply.result()) for reply in replies] == [1, 1, 1, 2]
    assert ([embedder.metric(name) for name in names] - before).tolist() == [2, 18, 5]
    assert embedder.metric("vllm:kv_cache_usage_perc") == embedder.metric("vllm:generation_tokens_total") == 0
    assert embedder.metric("http_requests_total", handler="/v1/embeddings", status="2xx") >= 4


def test_the_texts_of_a_client_that_leaves_are_dropped(embedder):
    body = json.dumps({"input": ["a" * 40] * 50})
    steps = embedder.engine.stats.steps.total()
    with embedder.paused() as held:
        with socket.create_connection(("127.0.0.1", embedder.port)) as client:
            client.sendall(
                f"POST /v1/embeddings HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
            )
            assert held.wait(60)
        eventually(lambda: embedder.loop._commands.qsize() == 1)
    eventually(lambda: not embedder.engine.has_work())
    assert embedder.engine.stats.steps.total() == steps + 1
    assert embedder.metric("vllm:request_success_total", finished_reason="abort") == 50


def test_a_vector_that_is_not_finite_fails_its_request(embedder, monkeypatch):
    pooler = embedder.engine.ranks.worker.pooler
    pool = pooler.pool
    with monkeypatch.context() as patch, pytest.raises(openai.InternalServerError, match="not finite"):
        patch.setattr(pooler, "pool", lambda *given: pool(*given) * math.nan)
        embed(embedder, "a")
    assert np.isfinite(embed(embedder, "a")).all()


@pytest.mark.parametrize("seconds", [60, 0])
def test_draining(embedder, seconds):
    with live_server(embedder.folder) as server, ThreadPoolExecutor(1) as pool:
        with server.paused() as held:
            reply = pool.submit(embed, server, TEXTS)
            assert held.wait(60)
            server.server.shut_down(seconds)
            if not seconds:
                assert "shutting down" in str(reply.exception())
        if seconds:
            assert np.array_equal(reply.result(), embed(embedder, TEXTS))
