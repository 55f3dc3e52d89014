"""Images as clients send them, through the `openai` client."""

import io
import struct
import threading
import time
import weakref
import zlib
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import openai
import pytest
from PIL import Image

from clearance_runtime import LLM, SamplingParams
from clearance_runtime.errors import RequestError
from clearance_runtime.vision import fetch, prompt
from clearance_runtime.vision.decode import open_image, upright_rgb
from tests.runtime.models.tiny import llama4
from tests.runtime.server.live import eventually, live_server
from tests.runtime.text.vocabularies import save_byte_tokenizer
from tests.runtime.vision.tiny import IMAGE, data_url, file_of, picture, save_vision_model

PNG = file_of(picture(2, 2))
TEMPLATE = "{% for part in messages[0].content %}{{ '@' if part.type == 'image' else part.text }}{% endfor %}"
RED, WHITE = (255, 0, 0), (255, 255, 255)


class Pictures(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        elsewhere = f"http://localhost:{self.server.server_port}/unlisted"
        target = {"/moved": "/picture", "/away": elsewhere, "/loop": "/loop"}.get(self.path)
        self.send_response(302 if target else 404 if self.path == "/absent" else 200)
        if target:
            self.send_header("Location", target)
        self.end_headers()
        try:
            self.wfile.write(PNG * (100 if self.path == "/large" else 1))
            for _ in range(200 if self.path == "/slow" else 0):
                time.sleep(0.05)
                self.wfile.write(b"0")
        except OSError:
            pass  # the client has given up, as it should

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Pictures) as server:
        server.paths, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeing")
    save_vision_model(folder, "qwen3_vl", vocab_size=264)
    save_byte_tokenizer(folder)
    (placeholder,) = LLM(folder, enforce_eager=True).get_tokenizer().encode("@", False)
    save_vision_model(folder, "qwen3_vl", placeholder, vocab_size=264)
    keywords = {"limit_mm_per_prompt": {"image": 2}, "allowed_media_domains": ["127.0.0.1"], "chat_template": TEMPLATE}
    with live_server(folder, compilation_config={"cudagraph_mm_encoder": True}, **keywords) as live:
        yield live


def ask(live, *urls, text="What is it?"):
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls] + [{"type": "text", "text": text}]
    reply = live.chat([{"role": "user", "content": parts}], max_tokens=2, temperature=0, logprobs=True)
    return [(each.token, each.logprob) for each in reply.choices[0].logprobs.content]


def png_header(width, height):
    """It claims a size, and holds almost no data."""
    header = b"IHDR" + struct.pack(">II", width, height) + PNG[24:29]
    return PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]


def test_data_urls_and_listed_hosts_give_the_same_answer_and_the_metrics_show_replays(live, site):
    expected = ask(live, data_url(PNG))
    assert ask(live, f"{site.url}/picture") == ask(live, f"{site.url}/moved") == expected
    assert ask(live, data_url(PNG).rstrip("=")) == expected
    assert ask(live, data_url(file_of(picture(2, 2), "WEBP", lossless=True))) == expected
    assert ask(live, data_url(file_of(picture(2, 2, seed=1)))) != expected
    assert live.metric("clearance:encoder_graph_replays_total") >= 2


def test_the_order_of_several_images_counts(live):
    first, second = data_url(PNG), data_url(file_of(Image.new("RGB", (1, 1), RED)))
    assert ask(live, first, second) != ask(live, second, first)


@pytest.mark.parametrize(
    ("urls", "message"),
    [
        ([data_url(PNG)] * 3, "3 images, and --limit-mm-per-prompt allows 2"),
        ([data_url(PNG), data_url(PNG[:-200])], "image 2 is truncated"),
        ([data_url(PNG[:20])], "image 1 is (truncated|not a file)"),
        ([data_url(b"<svg/>")], "not a file in one of the formats"),
        (["data:image/png;base64,?"], "base64 is broken"),
        ([data_url(png_header(8000, 8000))], "8000 by 8000 pixels, and the limit is"),
        ([data_url(png_header(10**5, 10**5))], "more than the limit of"),
        ([data_url(png_header(160, 160))], "takes 400 tokens.*maximum context length"),
        ([data_url(png_header(4000, 1))], "cannot be resized"),
        (["/pictures/cat.png"], "local files are never read"),
        (["file:///pictures/cat.png"], "local files are never read"),
        (["{site}/away"], "'localhost', which --allowed-media-domains does not list"),
        (["{site}/loop"], "more than 3 redirects"),
        (["{site}/absent"], "answered 404"),
    ],
)
def test_a_bad_image_gets_a_400_that_says_why(live, site, urls, message):
    with pytest.raises(openai.BadRequestError, match=message):
        ask(live, *(url.replace("{site}", site.url) for url in urls))
    assert "/unlisted" not in site.paths


@pytest.mark.parametrize(
    ("limit", "value", "path", "message"),
    [("MAX_BYTES", 10_000, "/large", "over the limit"), ("MAX_SECONDS", 0.3, "/slow", "did not arrive within")],
)
def test_a_download_is_bounded(live, site, monkeypatch, limit, value, path, message):
    monkeypatch.setattr(fetch, limit, value)
    with pytest.raises(openai.BadRequestError, match=message):
        ask(live, site.url + path)


def test_a_placeholder_typed_as_text_is_not_taken_for_an_image(live):
    with pytest.raises(openai.BadRequestError, match="1 images, but 2 image placeholders"):
        ask(live, data_url(PNG), text="@")


def test_pixels_that_wait_in_the_engine_count_towards_a_429_and_are_held_only_there(live, monkeypatch):
    made, key_of = [], prompt.item_key
    monkeypatch.setattr(prompt, "item_key", lambda item: made.append(weakref.ref(item)) or key_of(item))
    monkeypatch.setattr(prompt, "MAX_HELD_BYTES", 0)
    with ThreadPoolExecutor(1) as pool:
        with live.paused() as held:
            first = pool.submit(ask, live, data_url(PNG))
            eventually(lambda: held.is_set() and made[0]() is None)
            with pytest.raises(openai.RateLimitError, match="too many images"):
                ask(live, data_url(PNG))
        first.result()
    eventually(lambda: live.load() == 0)
    ask(live, data_url(PNG))


def test_a_large_image_is_decoded_only_in_its_turn(live, monkeypatch):
    decoding, overlaps = [], []

    def slow_decode(image):
        decoding.append(image)
        time.sleep(0.1)  # long enough for the other request to get here, if it may
        overlaps.append(len(decoding))
        decoding.pop()
        return upright_rgb(image)

    monkeypatch.setattr(prompt, "LARGE_PIXELS", 1)
    monkeypatch.setattr(prompt, "upright_rgb", slow_decode)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: ask(live, data_url(PNG)), range(2)))
    assert overlaps == [1, 1]


def halves(mode, left, right):
    image = Image.new(mode, (32, 16), left)
    image.paste(Image.new(mode, (16, 16), right), (16, 0))
    return image


def turned(image):
    exif = Image.Exif()
    exif[0x0112] = 6  # a viewer turns it a quarter clockwise
    return file_of(image.rotate(90, expand=True), "JPEG", exif=exif)


@pytest.mark.parametrize(
    ("data", "left"),
    [
        (file_of(halves("RGBA", (*RED, 255), (0, 0, 0, 0))), RED),
        (file_of(halves("LA", (90, 255), (0, 0))), (90, 90, 90)),
        (file_of(halves("L", 90, 255), "JPEG"), (90, 90, 90)),
        (file_of(halves("I;16", 90 * 257, 65535)), (90, 90, 90)),
        (file_of(halves("CMYK", (0, 255, 255, 0), (0, 0, 0, 0)), "JPEG"), RED),
        (file_of(halves("RGB", RED, WHITE), "WEBP"), RED),
        (file_of(halves("RGB", RED, WHITE), "GIF"), RED),
        (turned(halves("RGB", RED, WHITE)), RED),
    ],
    ids=["alpha", "grey-alpha", "grey", "16-bit", "cmyk", "webp", "gif", "exif"],
)
def test_an_image_is_read_as_a_viewer_shows_it(data, left):
    image = upright_rgb(open_image(data_url(data), ()))
    assert (image.size, image.mode) == ((32, 16), "RGB")
    assert np.allclose([image.getpixel((3, 8)), image.getpixel((28, 8))], [left, WHITE], atol=6)


def test_the_llm_class_takes_multi_modal_data(tmp_path):
    save_vision_model(tmp_path, "qwen3_vl")
    llm = LLM(tmp_path, skip_tokenizer_init=True, mm_processor_kwargs={"max_pixels": 4 * 64})
    images = [picture(4, 4), Image.open(io.BytesIO(file_of(picture(4, 4)))), picture(4, 4, seed=1)]
    prompts = [{"prompt_token_ids": [1, IMAGE, 2], "multi_modal_data": {"image": image}} for image in images]
    first, same, other = llm.generate(prompts, SamplingParams(temperature=0, logprobs=0), use_tqdm=False)
    assert first.prompt_token_ids == [1, *[IMAGE] * 4, 2]
    assert first.outputs == same.outputs != other.outputs


def test_a_llama_4_without_a_tower_says_that_it_takes_no_images(tmp_path):
    llama4(tmp_path)
    with pytest.raises(RequestError, match="text only"):
        LLM(tmp_path, skip_tokenizer_init=True).generate(
            {"prompt_token_ids": [1], "multi_modal_data": {"image": picture(1, 1)}}
        )
