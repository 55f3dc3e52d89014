"""The engine's side of the channel: commands in between two steps, and one report out after each. It sees no text."""

import logging
import queue
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from clearance_kernels.op import fallbacks
from clearance_runtime.engine.engine import Engine
from clearance_runtime.engine.intake import Intake
from clearance_runtime.errors import RequestError
from clearance_runtime.sampling.decoding import Decoding, decoding_of
from clearance_runtime.sampling.grammar_compiler import PendingGrammar
from clearance_runtime.sequence import Sequence
from clearance_runtime.server.channel import Channel
from clearance_runtime.server.messages import (
    Abort,
    Accepted,
    Add,
    Begun,
    Failed,
    Load,
    Note,
    Output,
    Refused,
    Report,
)

logger = logging.getLogger(__name__)

LOAD_SECONDS = 0.1  # how old the load may grow while sequences only decode
IDLE_SECONDS = 0.5  # a signal that another thread caught is handled only once this one wakes


@dataclass(slots=True)
class _Tracked:
    id: int
    decoding: Decoding
    begun: bool = False
    plain: bool = False  # it has begun, and has only tokens to report


class EngineLoop:
    def __init__(self, engine: Engine, intake: Intake, channel: Channel) -> None:
        self._engine = engine
        self._intake = intake
        self._channel = channel
        # Also the first id of a job whose grammar is done, or what has ended the channel.
        self._commands: queue.SimpleQueue[Add | Abort | int | Exception] = queue.SimpleQueue()
        self._compiling: dict[int, tuple[Add, PendingGrammar]] = {}
        self._sequences: dict[int, Sequence] = {}
        self._tracked: dict[Sequence, _Tracked] = {}
        self._notes: list[Note] = []
        self._taken = 0
        self._load_due = 0.0
        self._closed = False

    def run(self) -> Exception | None:
        """Until the other side closes the channel, or the engine fails. Returns the failure."""
        threading.Thread(target=self._listen, name="commands", daemon=True).start()
        try:
            while not self._closed:
                self._take_commands()
                if self._engine.has_work() and not self._closed:
                    self._step()
        except Exception as error:
            logger.exception("the engine failed")
            self._notes.append(Failed(str(error)))
            self._report([], [])
            return error
        return None

    def _listen(self) -> None:
        """On a thread, so that an image, which far outgrows the socket's buffer, does not take many steps to come."""
        try:
            while True:
                self._commands.put(self._channel.receive())
        except Exception as error:
            self._commands.put(error)

    def _take_commands(self) -> None:
        commands = []
        if not self._engine.has_work():
            with suppress(queue.Empty):
                commands.append(self._commands.get(timeout=IDLE_SECONDS))
        commands += [self._commands.get() for _ in range(self._commands.qsize())]
        for command in commands:
            if isinstance(command, Add):
                self._start(command)
            elif isinstance(command, Abort):
                self._abort(command.ids)
            elif isinstance(command, int):
                if compiled := self._compiling.pop(command, None):
                    self._add(*compiled)
            elif isinstance(command, EOFError | OSError):
                self._closed = True
            else:
                raise command
        if commands:
            self._report([], [])

    def _start(self, command: Add) -> None:
        first_id = command.first_id
        try:
            pending = self._intake.start_grammar(command.job)
        except Exception as error:  # such as a thread that could not start
            self._refuse(command, error)
            return
        if pending is None or pending.job.done():
            self._add(command, pending)
        else:
            self._compiling[first_id] = command, pending
            pending.job.add_done_callback(lambda _: self._commands.put(first_id))

    def _add(self, command: Add, pending: PendingGrammar | None) -> None:
        first_id, job = command
        try:
            compiled = pending.result() if pending else None
            for number, sequence in enumerate(self._intake.sequences(job, compiled), first_id):
                self._engine.add(sequence)
                self._sequences[number], self._tracked[sequence] = sequence, _Tracked(number, decoding_of(sequence))
        except Exception as error:
            self._refuse(command, error)
        else:
            self._taken += job.num_sequences
            self._notes.append(Accepted(first_id, compiled.unenforced if compiled else []))

    def _refuse(self, command: Add, error: Exception) -> None:
        first_id, job = command
        self._taken += job.num_sequences
        self._abort(list(range(first_id, first_id + job.num_sequences)))
        if not isinstance(error, RequestError):
            logger.error("a request could not be queued", exc_info=error)
            error = RuntimeError(str(error) or type(error).__name__)  # another type may not pickle
        self._notes.append(Refused(first_id, error))

    def _abort(self, ids: list[int]) -> None:
        for number in ids:
            if compiling := self._compiling.pop(number, None):
                self._taken += compiling[0].job.num_sequences
            if sequence := self._sequences.pop(number, None):
                del self._tracked[sequence]
                self._engine.abort(sequence)

    def _step(self) -> None:
        ids, tokens = [], []
        for sequence in self._engine.step():
            tracked = self._tracked[sequence]
            if tracked.plain and not sequence.finish_reason and len(sequence.tokens) == tracked.decoding.taken + 1:
                tracked.decoding.taken += 1
                ids.append(tracked.id)
                tokens.append(sequence.tokens[-1])
            else:
                self._note_output(sequence, tracked)
        self._report(ids, tokens, self._engine.stats.last_step_tokens)

    def _note_output(self, sequence: Sequence, tracked: _Tracked) -> None:
        decoding = tracked.decoding
        if not tracked.begun:
            tracked.begun, tracked.plain = True, decoding.params.logprobs is None
            begun = Begun(tracked.id, sequence.first_scheduled, sequence.num_cached_tokens, decoding.prompt_logprobs)
            self._notes.append(begun)
            decoding.prompt_logprobs = []
        self._notes.append(Output(tracked.id, decoding.take(sequence)))
        if sequence.finish_reason:
            del self._sequences[tracked.id], self._tracked[sequence]

    def _load(self) -> Load:
        engine = self._engine
        return Load(engine.stats, dict(fallbacks), engine.num_running, engine.num_waiting, self._taken, engine.kv_usage)

    def _report(self, ids: list[int], tokens: list[int], step_tokens: int = 0) -> None:
        """Waits if the other side is a socket's buffer behind, so that reports cannot pile up."""
        notes, self._notes = self._notes, []
        now, load = time.monotonic(), None
        if notes or not ids or now >= self._load_due:
            self._load_due, load = now + LOAD_SECONDS, self._load()
        try:
            self._channel.send(Report(now, notes, ids, tokens, step_tokens, load))
        except OSError:
            self._closed = True
