import asyncio
import contextlib
import random
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from clearance_runtime import LLM, SamplingParams, StructuredOutputsParams
from tests.runtime.server.live import MODEL, eventually, live_server

KINDS = [
    {"temperature": 0, "ignore_eos": True},
    {"temperature": 0.8, "top_p": 0.9, "frequency_penalty": 0.5},
    {"temperature": 1.2, "top_k": 20, "repetition_penalty": 1.2, "stop": ["e", "T"]},
    {"temperature": 1, "structured_outputs": {"regex": "(ab|cd){5,20}"}},
]


def make_requests(count):
    rng = random.Random(0)
    prefixes = [[rng.randrange(256) for _ in range(length)] for length in (0, 20, 40)]
    return [
        (
            rng.choice(prefixes) + [rng.randrange(256) for _ in range(rng.randint(1, 30))],
            rng.choice(KINDS) | {"seed": seed, "max_tokens": rng.randint(10, 50)},
        )
        for seed in range(count)
    ]


def solo_run(llm, prompt, settings):
    outputs = settings.get("structured_outputs")
    params = SamplingParams(**settings | {"structured_outputs": outputs and StructuredOutputsParams(**outputs)})
    [output] = llm.generate({"prompt_token_ids": prompt}, params)[0].outputs
    return output.token_ids, output.text


async def send(client, prompt, settings, manner):
    """The reply's tokens and text, or None if this client left before the end."""
    arguments = {"model": MODEL, "prompt": prompt, "extra_body": settings | {"return_token_ids": True}}
    if manner == "whole":
        [choice] = (await client.completions.create(**arguments)).choices
        return choice.token_ids, choice.text
    tokens, text = [], ""
    async with await client.completions.create(stream=True, **arguments) as stream:
        if manner == "leaves while queued":
            return None
        async for chunk in stream:
            tokens += chunk.choices[0].token_ids
            text += chunk.choices[0].text
            if manner == "leaves midway" and len(tokens) > settings["seed"] % 7:
                return None
    return tokens, text


@pytest.mark.parametrize(
    "speculation", [None, {"method": "ngram", "num_speculative_tokens": 2}], ids=["plain", "ngram"]
)
def test_200_clients_with_disconnects_and_preemption_get_their_solo_replies(folder, speculation):
    requests = make_requests(200)
    manners = random.Random(1).choices(
        ["whole", "streamed", "leaves midway", "leaves while queued"], [3, 3, 2, 1], k=200
    )

    async def crowd(url):
        # The default gives a connection 5 s, which 200 clients on a busy machine may pass.
        async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0, timeout=600) as client:
            return await asyncio.gather(
                *(send(client, *each, how) for each, how in zip(requests, manners, strict=True))
            )

    with live_server(folder, max_model_len=128, num_gpu_blocks_override=14, speculative_config=speculation) as server:
        with ThreadPoolExecutor(2) as pool:
            with server.paused() as held:  # so that they are all in flight at once, however fast the engine is
                pool.submit(server.complete, max_tokens=1)
                eventually(held.is_set)
                running = pool.submit(asyncio.run, crowd(server.url))
                eventually(lambda: running.done() or server.load() == 201)  # only a failure ends it so soon
            replies = running.result()
        eventually(lambda: server.metric("vllm:request_success_total") == 201)
        assert server.metric("vllm:num_preemptions_total") > 0
        assert server.metric("vllm:request_success_total", finished_reason="abort") > 0
        assert (server.metric("vllm:spec_decode_num_accepted_tokens_total") > 0) == bool(speculation)
        eventually(lambda: (server.engine.kv_usage, server.engine.has_work()) == (0, False))
        eventually(lambda: server.load() == 0)

    completed = [(request, reply) for request, reply in zip(requests, replies, strict=True) if reply]
    assert len(completed) > 100
    with LLM(folder, max_model_len=128, enable_prefix_caching=False, max_num_seqs=1) as llm:
        for request, reply in completed:
            assert reply == solo_run(llm, *request)


@pytest.mark.parametrize("stream", [False, True])
async def test_a_client_that_leaves_is_aborted(live, stream):
    before = live.metric("vllm:request_success_total", finished_reason="abort")
    async with openai.AsyncOpenAI(base_url=f"{live.url}/v1", api_key="unused") as client:

        async def read():
            arguments = {"max_tokens": 1000, "n": 2, "stream": stream, "extra_body": {"ignore_eos": True}}
            async for _ in await client.completions.create(model=MODEL, prompt="x", **arguments):
                pass

        with live.paused():
            task = asyncio.create_task(read())
            await asyncio.to_thread(eventually, lambda: live.engine.num_waiting == 2)
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task
            await asyncio.to_thread(eventually, lambda: live.load() == 0)
    eventually(lambda: live.metric("vllm:request_success_total", finished_reason="abort") == before + 2)
    eventually(lambda: live.engine.kv_usage == 0 and not live.engine.has_work())


def test_a_full_queue_gets_429_while_health_still_answers(folder):
    with live_server(folder, max_num_queued_reqs=3) as server, ThreadPoolExecutor(2) as pool:
        with server.paused():
            first = pool.submit(server.complete, n=2)
            eventually(lambda: server.engine.num_waiting == 2)
            with pytest.raises(openai.RateLimitError, match="max-num-queued-reqs"):
                server.complete(n=2)
            eventually(lambda: server.load() == 2)
            second = pool.submit(server.complete)
            eventually(lambda: server.load() == 3)
            with pytest.raises(openai.RateLimitError) as refusal:
                server.complete()
            assert refusal.value.response.headers["retry-after"] == "1"
            assert server.http.get("/health").status_code == 200
        assert (len(first.result().choices), len(second.result().choices)) == (2, 1)
        eventually(lambda: server.load() == 0)
        assert len(server.complete(n=3).choices) == 3
        with pytest.raises(openai.BadRequestError, match="never fit"):
            server.complete(n=4)
