"""What passes between the server's two processes, and what each keeps of it."""

import asyncio
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import openai
import pytest
from prometheus_client import CollectorRegistry, Histogram, generate_latest

from clearance_runtime.engine.intake import Intake
from clearance_runtime.engine.job import Job, JobPrompt
from clearance_runtime.sampling.params import SamplingParams
from clearance_runtime.server import channel
from clearance_runtime.server.collectors import BothProcesses, BulkHistogram
from clearance_runtime.step import ImageItem, PlacedImage, PromptImages

PIXELS = np.arange(2**19, dtype=np.float32).reshape(-1, 64)  # many times the socket's buffer
MESSAGES = [*range(300), "x" * 70_000, {"pixels": [PIXELS, PIXELS[::2], PIXELS[:0], PIXELS[:1]]}, "last"]


def receive_blocking(end):
    return [receiver.receive() for receiver in [channel.Channel(end)] * len(MESSAGES)]


def receive_on_a_loop(end):
    async def receive():
        reader, writer = await asyncio.open_connection(sock=end)
        try:
            return [await channel.receive(reader) for _ in MESSAGES]
        finally:
            writer.close()

    return asyncio.run(receive())


@pytest.mark.parametrize("receive", [receive_blocking, receive_on_a_loop])
def test_messages_of_any_size_arrive_whole_and_in_order(receive):
    ours, theirs = socket.socketpair()
    with ours, theirs, ThreadPoolExecutor(1) as pool:
        received = pool.submit(receive, theirs)
        for message in MESSAGES:
            channel.Channel(ours).send(message)
        np.testing.assert_equal(received.result(), MESSAGES)


@pytest.mark.parametrize("sent", [0, 5, 50])
def test_a_message_that_is_cut_short_is_the_end_of_the_channel(sent):
    ours, theirs = socket.socketpair()
    with ours:
        ours.sendall(channel.encode("x" * 100)[0][:sent])
    with theirs, pytest.raises(EOFError):
        channel.Channel(theirs).receive()


def test_jobs_with_the_same_image_share_its_pixels():
    def job():
        images = PromptImages((PlacedImage("key", 0, 1),), {"key": ImageItem(PIXELS.copy(), (2, 2))})
        return Job([JobPrompt([1, 2], 1, [0], images)], SamplingParams())

    intake = Intake(8, frozenset(), None)
    [first], [second] = intake.sequences(job(), None), intake.sequences(job(), None)
    assert first.images.items["key"] is second.images.items["key"]


def test_the_bulk_histogram_reads_as_prometheus_clients_own():
    registries, buckets = [CollectorRegistry(), CollectorRegistry()], (0.25, 1, 2.5)
    theirs = Histogram("gaps", "Meaning.", ["model"], registry=registries[0], buckets=buckets).labels("m")
    registries[1].register(ours := BulkHistogram("gaps", "Meaning.", {"model": "m"}, buckets))
    for value, count in [(0.125, 3), (1, 2), (1.5, 1), (8, 4)]:
        ours.observe(value, count)
        for _ in range(count):
            theirs.observe(value)
    expected, found = (generate_latest(registry).rsplit(b" ", 1)[0] for registry in registries)  # less its birthday
    assert found == expected


def test_the_process_metrics_add_up_both_processes():
    def virtual_bytes(pid):
        return int(Path(f"/proc/{pid}/statm").read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE")

    program = "import mmap; held = mmap.mmap(-1, 2**38, prot=0, flags=mmap.MAP_PRIVATE); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        found = {family.name: family.samples[0].value for family in BothProcesses(other.pid).collect()}
        expected = virtual_bytes("self") + virtual_bytes(other.pid)
        other.communicate(b"\n")
    assert found["process_virtual_memory_bytes"] == pytest.approx(expected, abs=2**28)


@pytest.mark.parametrize("stage", ["start_grammar", "sequences"])
def test_a_job_that_cannot_be_queued_fails_alone(live, monkeypatch, stage):
    class Unpicklable(Exception):
        pass

    def fail(*_):
        raise Unpicklable("no thread")

    with monkeypatch.context() as patch, pytest.raises(openai.InternalServerError, match="no thread"):
        patch.setattr(Intake, stage, fail)
        live.complete(n=2)
    assert live.complete(max_tokens=1).usage.completion_tokens == 1
    assert live.metric("vllm:num_requests_waiting") == 0
