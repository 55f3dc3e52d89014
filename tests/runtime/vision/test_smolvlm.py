"""Real weights: SmolVLM-256M-Instruct, served with the command that a manifest resolves to."""

from pathlib import Path

import httpx
import openai
import pytest
import torch
import transformers
import yaml
from PIL import Image, ImageDraw

from clearance.engines.native.config import Config
from clearance.facts.hub import HubConfig
from clearance.loader import FactLoader
from clearance.resolve import resolve
from clearance.resource import parse, workload_of
from clearance_runtime.loading.download import fetch_configs, fetch_model
from clearance_runtime.loading.files import read_json
from clearance_runtime.text.tokenizer import Tokenizer
from clearance_runtime.vision.processors import load_processor
from tests.runtime.vision.served import served
from tests.runtime.vision.tiny import data_url, file_of

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
MANIFEST = Path(__file__).parents[3] / "manifests/examples/smolvlm-encoder-graphs.yaml"
QUESTION = {"type": "text", "text": "What shape and colour is this?"}


def red_circle(width=320, height=240):
    image = Image.new("RGB", (width, height), "white")
    ImageDraw.Draw(image).ellipse((width // 4, height // 6, 3 * width // 4, 5 * height // 6), "red")
    return image


@pytest.fixture(scope="module")
def processor():
    return transformers.AutoProcessor.from_pretrained(fetch_model(MODEL))


@pytest.mark.parametrize("size", [(320, 240), (100, 900), (1, 1), (3000, 7)])
@pytest.mark.parametrize("options", [{"size": {"longest_edge": 1024}}, {"do_image_splitting": False}])
def test_tiles_and_their_tokens_are_those_of_transformers(processor, size, options):
    folder, image = fetch_configs(MODEL, None), red_circle(*size)
    ours = load_processor(folder, Config(read_json(folder / "config.json")), Tokenizer(folder), options)
    expected = processor(text="<image>", images=[image], return_tensors="pt", add_special_tokens=False, **options)
    found = ours.process(image)
    assert found.token_ids == expected.input_ids[0].tolist()
    assert ours.item_tokens(*size) == [64] * len(found.items)
    # The second patch of a token lies to the right of its first, and the fifth below it.
    for item, tile in zip(found.items, expected.pixel_values[0], strict=True):
        assert torch.equal(torch.from_numpy(item.patches[16 * 27 + 5]), tile[:, 208:224, 208:224].flatten())


@pytest.fixture
def url(tmp_path):
    resource = yaml.safe_load(MANIFEST.read_text())
    resource["spec"]["engine"]["args"] = ["--mm-processor-kwargs", '{"size": {"longest_edge": 512}}']  # one tile
    spec, _ = parse(resource)
    workload = workload_of(spec)
    resolution = resolve(workload, FactLoader(HubConfig.from_env(deadline=60)).facts_for(workload))
    with served(resolution.argv, tmp_path) as address:
        yield address


def test_it_answers_about_a_picture_as_transformers_does(processor, url):
    image = red_circle()
    picture = {"type": "image_url", "image_url": {"url": data_url(file_of(image))}}
    reply = openai.OpenAI(base_url=f"{url}/v1", api_key="unused").chat.completions.create(
        model=MODEL, messages=[{"role": "user", "content": [picture, QUESTION]}], max_tokens=12, temperature=0
    )

    text = processor.apply_chat_template(
        [{"role": "user", "content": [{"type": "image"}, QUESTION]}], add_generation_prompt=True
    )
    inputs = processor(text=text, images=[image], return_tensors="pt", size={"longest_edge": 512})
    model = transformers.AutoModelForImageTextToText.from_pretrained(fetch_model(MODEL), dtype=torch.float32)
    expected = model.generate(**inputs, max_new_tokens=12, do_sample=False)[0, inputs.input_ids.shape[1] :]
    assert reply.choices[0].message.content == processor.decode(expected, skip_special_tokens=True)
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (inputs.input_ids.shape[1], len(expected))
    assert "red" in reply.choices[0].message.content.lower()
    metrics = httpx.get(f"{url}/metrics", trust_env=False, timeout=120).text.splitlines()
    counts = {line.partition("{")[0]: line.split()[-1] for line in metrics if line.startswith("clearance:encoder")}
    assert (counts["clearance:encoder_graph_replays_total"], counts["clearance:encoder_eager_total"]) == ("1.0", "0.0")
