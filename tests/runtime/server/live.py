"""A real engine behind a real socket. Both ends of its channel are threads here, so that tests can look inside."""

import socket
import threading
import time
from contextlib import contextmanager

import httpx
import openai
from prometheus_client.parser import text_string_to_metric_families

from clearance_runtime.engine.engine import Engine
from clearance_runtime.engine.intake import Intake
from clearance_runtime.prompting import ModelSource, Prompting
from clearance_runtime.server.channel import Channel
from clearance_runtime.server.engine_loop import EngineLoop
from clearance_runtime.server.http_server import HttpServer
from clearance_runtime.server.messages import Loaded, Ready
from clearance_runtime.server.serve import bind
from tools.transport import PerThreadTransport

MODEL = "tiny"
HELLO = [{"role": "user", "content": "Hello"}]


class Live:
    def __init__(self, engine, server, port):
        self.engine, self.server, self.port = engine, server, port
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, transport=PerThreadTransport(), timeout=120, trust_env=False)
        self.clients = {}

    @property
    def client(self):
        """One for each thread, for the reason that PerThreadTransport gives."""
        if (thread := threading.get_ident()) not in self.clients:
            self.clients[thread] = openai.OpenAI(
                base_url=f"{self.url}/v1", api_key="unused", max_retries=0, timeout=600
            )
        return self.clients[thread]

    def complete(self, prompt="Hello", extra=None, **arguments):
        return self.client.completions.create(model=MODEL, prompt=prompt, extra_body=extra, **arguments)

    def chat(self, messages=HELLO, extra=None, **arguments):
        return self.client.chat.completions.create(model=MODEL, messages=messages, extra_body=extra, **arguments)

    def load(self):
        return self.http.get("/load").json()["server_load"]

    def samples(self):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        matching = [
            each.value for each in self.samples() if each.name == name and labels.items() <= each.labels.items()
        ]
        assert matching, f"no metric {name} {labels}"
        return sum(matching)

    @contextmanager
    def paused(self):
        """Holds the engine inside its next step. Yields an event that is set once it has got there."""
        eventually(lambda: not self.engine.has_work())  # it hears of a stop string only after the reply has gone
        step, held, resume = self.engine.step, threading.Event(), threading.Event()

        def held_step():
            held.set()
            resume.wait()
            return step()

        self.engine.step = held_step
        try:
            yield held
        finally:
            self.engine.step = step
            resume.set()


@contextmanager
def live_server(folder, **keywords):
    defaults = {"served_model_name": MODEL, "max_num_seqs": 8, "max_num_batched_tokens": 64, "disable_log_stats": True}
    engine = Engine.from_kwargs(str(folder), **defaults | keywords)
    prompting, (engine_end, http_end) = Prompting(ModelSource.of(engine.survey)), socket.socketpair()
    loaded = Loaded.of(prompting)
    loop = EngineLoop(engine, Intake(engine.vocab_size, loaded.eos_token_ids, loaded.vocabulary), Channel(engine_end))
    with bind("127.0.0.1", 0) as listener, engine_end:
        listener.listen()
        server = HttpServer(Ready.of(engine), prompting, listener, http_end)
        live = Live(engine, server, listener.getsockname()[1])
        live.loop = loop
        threads = [threading.Thread(target=side.run, daemon=True) for side in (loop, server)]
        for thread in threads:
            thread.start()
        try:
            yield live
        finally:
            for client in (live.http, *live.clients.values()):
                client.close()
            server.shut_down(0)
            for thread in threads:
                thread.join(60)
            engine.close()


def eventually(check, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result
