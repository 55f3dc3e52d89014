"""An OpenAI-style server whose model continues lists, and whose faults a test chooses."""

import base64
import contextlib
import io
import json
import math
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle, islice

from PIL import Image

MODEL = "parrot"


@dataclass(frozen=True)
class Row:
    """One prompt, as a fault sees it."""

    prompt: str
    tokens: int
    index: int
    batch: int
    cached: bool


def names_the_colour(content):
    if len(content) == 1:
        return "Yellow."
    image = Image.open(io.BytesIO(base64.b64decode(content[0]["image_url"]["url"].partition(",")[2])))
    centre = image.getpixel((image.width // 2, image.height // 2))
    return ["Red.", "Green.", "Blue."][centre.index(max(centre))]


class Parrot(ThreadingHTTPServer):
    """`is_wrong(row)` garbles a reply. `intercept(path, body)` may answer with a status and a body of its own."""

    request_queue_size = 128

    def __init__(
        self, is_wrong=lambda row: False, *, intercept=lambda path, body: None, context=2048, tells_context=True,
        by_character=False, plan=None, key=None, tls=None, chat=names_the_colour,
    ):  # fmt: skip
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.is_wrong, self.intercept, self.context, self.key, self.chat = is_wrong, intercept, context, key, chat
        self.by_character = by_character
        card = {"id": MODEL} | ({"max_model_len": context} if tells_context else {})
        self.pages = {"/health": {}, "/v1/models": {"data": [card]}} | ({"/plan": plan} if plan else {})
        self.rows = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, path, body, authorization):
        if self.key and path.startswith("/v1") and authorization != f"Bearer {self.key}":
            return 401, {"error": f"{authorization} is not the key"}
        if own := self.intercept(path, body):
            return own
        if body is None:
            return (200, self.pages[path]) if path in self.pages else (404, {})
        if not path.endswith("/completions"):
            return 404, {}
        if body["model"] != MODEL:
            return 404, {"error": f"the model {body['model']} does not exist"}
        assert body["temperature"] == 0
        if path == "/v1/chat/completions":
            return 200, {"choices": [{"message": {"content": self.chat(body["messages"][0]["content"])}}]}
        return self.complete(
            body["prompt"] if isinstance(body["prompt"], list) else [body["prompt"]], body["max_tokens"]
        )

    def complete(self, prompts, max_tokens):
        seen = {row.prompt[:12] for row in self.rows}
        rows = [Row(one, self.count(one), index, len(prompts), one[:12] in seen) for index, one in enumerate(prompts)]
        if max(row.tokens for row in rows) + max_tokens > self.context:
            return 400, {"error": "the prompt is too long"}
        self.rows += rows
        choices = [{"index": row.index, "text": self.text(row, max_tokens)} for row in reversed(rows)]
        return 200, {"choices": choices, "usage": {"prompt_tokens": sum(row.tokens for row in rows)}}

    def count(self, text):
        return len(text) if self.by_character else math.ceil(len(text.split()) * 1.1)

    def text(self, row, max_tokens):
        words = row.prompt.rpartition(":")[2].split()
        listed = words[:1] if self.is_wrong(row) else list(dict.fromkeys(words))
        text = "".join(f" {word}" for word in islice(cycle(listed), len(words), len(words) + max_tokens))
        return text[:max_tokens] if self.by_character else text


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        length = int(self.headers.get("Content-Length", 0))
        body = json.loads(self.rfile.read(length)) if length else None
        status, reply = self.server.answer(self.path, body, self.headers["Authorization"])
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        with contextlib.suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Length", len(data))
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *_):
        pass
