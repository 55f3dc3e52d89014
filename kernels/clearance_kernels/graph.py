"""A graph is a step recorded once over fixed buffers and replayed in one call."""

from collections.abc import Callable
from typing import Protocol

from torch import Tensor

Step = Callable[[], tuple[Tensor, ...]]


class CaptureError(RuntimeError):
    """The step did something that a replay would not repeat."""


class Graph(Protocol):
    def replay(self, rows: int | None = None) -> tuple[Tensor, ...]:
        """Run the step on what its buffers hold now.

        With `rows`, the caller promises that the captured rows from there on are padding, and reads none of them.
        The results last until any graph of the same capturer replays.
        """


class Capturer(Protocol):
    """Makes graphs whose intermediates share one pool of memory. Capture the largest first."""

    def capture(self, step: Step, *, size: int, piecewise: bool) -> Graph:
        """Record `step`, whose batch has `size` rows, under the active backend. It may run the step to do so.

        A piecewise graph calls each splitting operation from Python at every replay, with the same argument objects.
        """
