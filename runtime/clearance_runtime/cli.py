"""`clearance serve MODEL FLAGS...`"""

import logging
import os
import signal
import sys
from collections.abc import Sequence

from clearance.engines.native.flags import usage
from clearance.findings import Denied
from clearance.launch import Launch
from clearance_runtime.errors import StartupError
from clearance_runtime.server.logs import configure_logging
from clearance_runtime.server.serve import serve
from clearance_runtime.termination import report

logger = logging.getLogger(__name__)


def main(argv: Sequence[str]) -> int:
    if not argv or {"-h", "--help"} & set(argv):
        print(usage(), file=sys.stdout if argv else sys.stderr)
        return 0 if argv else 2
    configure_logging()
    # Its thread pool follows the host's cores, and we never give it more than one text at a time.
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    if "OMP_WAIT_POLICY" not in os.environ:
        # A tenth of OpenMP's own. On a busy node, a thread that spins for long keeps the one it waits for off the core.
        os.environ.setdefault("GOMP_SPINCOUNT", "30000")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")  # a log gets a line for each file instead
    # As a container's first process we would otherwise ignore SIGTERM for as long as the model loads.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    stage = "StartupFailed"
    try:
        failure, stage = _serve(argv), "EngineDied"
    except KeyboardInterrupt:
        return 0
    except StartupError as error:
        failure = error
    except Exception as error:
        logger.exception("start-up failed")
        failure = error
    if failure is None:
        return 0
    report(str(failure) if isinstance(failure, StartupError) else f"{stage}: {type(failure).__name__}: {failure}")
    return 1


def _serve(argv: Sequence[str]) -> BaseException | None:
    try:
        launch = Launch.from_argv(argv, env=os.environ)  # before torch is imported, so that a typo is told at once
    except Denied as error:
        raise StartupError("PlanDenied", str(error)) from None
    return serve(launch)
