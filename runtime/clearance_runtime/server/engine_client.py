"""The HTTP loop's side of the channel: it sends jobs, and turns the engine's reports into each request's text."""

import asyncio
import logging
import socket
from dataclasses import dataclass

from clearance_runtime.engine.job import Job
from clearance_runtime.sampling.decoding import Delta
from clearance_runtime.sampling.transcript import Transcript
from clearance_runtime.server import channel
from clearance_runtime.server.errors import ApiError
from clearance_runtime.server.messages import Abort, Accepted, Add, Begun, Failed, Note, Output, Refused, Report
from clearance_runtime.server.metrics import Metrics, Timing

logger = logging.getLogger(__name__)


class Generation:
    """One request's sequences, and what they have produced that its reply has not yet taken."""

    def __init__(self, job: Job, transcripts: list[Transcript], streaming: bool, arrived: float) -> None:
        self.job, self.transcripts, self.streaming, self.arrived = job, transcripts, streaming, arrived
        self.ids = range(0)
        self.unfinished = len(transcripts)
        self.accepted = False
        self.unenforced: list[str] = []
        self.error: Exception | None = None  # of the whole request
        self._deltas: list[tuple[int, Delta]] = []
        self._news = asyncio.Event()

    async def until_accepted(self) -> None:
        while not self.accepted:
            if self.error:
                raise self.error
            await self._wait()

    async def deltas(self) -> list[tuple[int, Delta]]:
        """All that have come, each with its sequence's index. A stream has one a step; else each is a whole output."""
        while not self._deltas:
            if self.error:
                raise self.error
            await self._wait()
        deltas, self._deltas = self._deltas, []
        return deltas

    def accept(self, unenforced: list[str]) -> None:
        self.accepted, self.unenforced = True, unenforced
        self._news.set()

    def put(self, index: int, delta: Delta) -> None:
        if delta.error:
            self.fail(delta.error)
        elif not self.error:
            self.unfinished -= delta.finish_reason is not None
            self._deltas.append((index, delta))
            self._news.set()

    def fail(self, error: Exception) -> None:
        self.error = self.error or error
        self._news.set()

    async def _wait(self) -> None:
        self._news.clear()
        await self._news.wait()


@dataclass(slots=True)
class _Tracked:
    generation: Generation
    index: int
    transcript: Transcript
    timing: Timing


class EngineClient:
    def __init__(self, metrics: Metrics) -> None:
        self.failure: str | None = None  # what killed the engine
        self._metrics = metrics
        self._tracked: dict[int, _Tracked] = {}
        self._image_bytes: dict[int, dict[str, int]] = {}  # of each job's items
        self._next_id = 0
        self._refusal: ApiError | None = None

    async def connect(self, end: socket.socket) -> None:
        self._reader, self._writer = await asyncio.open_connection(sock=end)

    async def listen(self) -> None:
        """Until the engine fails. Reports that have piled up are all read first, so a reply sends them in one write."""
        try:
            while self.failure is None:
                self._read(await channel.receive(self._reader))
        except (EOFError, OSError):
            self.failure = "its process has ended"
            logger.error("the engine's process has ended, so the HTTP server stops")
        self.refuse_all(ApiError(500, f"the engine failed: {self.failure}"))

    def close(self) -> None:
        self._writer.transport.abort()

    def submit(self, generation: Generation) -> None:
        if self._refusal is not None:
            generation.fail(ApiError(self._refusal.status, str(self._refusal)))
            return
        job, first_id = generation.job, self._next_id
        self._send(Add(first_id, job))
        self._next_id += job.num_sequences
        self._metrics.submitted += job.num_sequences
        generation.ids = range(first_id, self._next_id)
        limits = (prompt.max_tokens for prompt in job.prompts for _ in prompt.seeds)
        for index, (transcript, max_tokens) in enumerate(zip(generation.transcripts, limits, strict=True)):
            timing = Timing(generation.arrived, max_tokens)
            self._tracked[first_id + index] = _Tracked(generation, index, transcript, timing)
        for images in (prompt.images for prompt in job.prompts if prompt.images):
            sizes = {key: item.patches.nbytes for key, item in images.items.items()}
            self._image_bytes[first_id] = self._image_bytes.get(first_id, {}) | sizes
            images.items.clear()  # or both processes would hold the pixels until the reply's end

    def release(self, generation: Generation) -> None:
        """The reply is over. Whatever of it still runs is aborted."""
        if generation.ids:
            self._image_bytes.pop(generation.ids[0], None)
        if running := [number for number in generation.ids if self._tracked.pop(number, None)]:
            self._metrics.on_aborted(len(running))
            self._send(Abort(running))

    def refuse_all(self, refusal: ApiError) -> None:
        """The requests in flight, and all that are to come."""
        refusal = self._refusal = self._refusal or refusal
        for generation in {tracked.generation for tracked in self._tracked.values()}:
            generation.fail(refusal)
        if self._tracked:
            self._send(Abort(list(self._tracked)))
            self._tracked.clear()

    def image_sizes(self) -> dict[str, int]:
        """The bytes of each item that the engine holds. Any thread may ask."""
        return {key: size for sizes in list(self._image_bytes.values()) for key, size in sizes.items()}

    def _send(self, command: Add | Abort) -> None:
        if not self._writer.is_closing():
            self._writer.writelines(channel.encode(command))

    def _read(self, report: Report) -> None:
        now = report.time
        for note in report.notes:
            self._read_note(note, now)
        for number, token in zip(report.ids, report.tokens, strict=True):
            if tracked := self._tracked.get(number):
                tracked.transcript.append(token)
                self._advance(number, tracked, now, still_runs=True)
        self._metrics.on_report(report)

    def _read_note(self, note: Note, now: float) -> None:
        if isinstance(note, Failed):
            self.failure = note.cause
        elif (tracked := self._tracked.get(note[0])) is None:
            return  # it was aborted while the note was on its way
        elif isinstance(note, Output):
            tracked.transcript.extend(note.delta)
            self._advance(note.id, tracked, now, still_runs=note.delta.finish_reason is None)
        elif isinstance(note, Begun):
            tracked.timing.first_scheduled = note.first_scheduled
            tracked.transcript.num_cached_tokens = note.num_cached_tokens
            tracked.transcript.prompt_logprobs = note.prompt_logprobs
        elif isinstance(note, Accepted):
            self._metrics.unenforced_schemas += bool(note.unenforced)
            tracked.generation.accept(note.unenforced)
        elif isinstance(note, Refused):
            for number in tracked.generation.ids:
                del self._tracked[number]
            tracked.generation.fail(note.error)

    def _advance(self, number: int, tracked: _Tracked, now: float, still_runs: bool) -> None:
        transcript = tracked.transcript
        self._metrics.on_tokens(transcript, tracked.timing, now)
        if transcript.finish_reason:
            del self._tracked[number]
            self._metrics.on_finish(transcript, tracked.timing, now)
            if still_runs:  # a stop string has ended it
                self._send(Abort([number]))
        if transcript.finish_reason or tracked.generation.streaming:
            tracked.generation.put(tracked.index, transcript.take())
