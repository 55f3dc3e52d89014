"""The program of one part: it runs the part's cases in turn, and writes each result as it comes."""

import argparse
import faulthandler
import gc
import importlib
import json
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path

from benchmarks.gpu_check.report import Row

Cases = dict[str, Callable[[], Iterable[Row]]]


def release_memory() -> None:
    import torch

    gc.collect()
    torch.cuda.empty_cache()


def main() -> None:
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)  # sent at the time limit; a kernel that hangs cannot be interrupted
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("module")
    parser.add_argument("events", type=Path)
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--only", default="")
    parser.add_argument("--skip", type=int, default=0)
    parser.add_argument("--share", type=int, nargs=2, default=(0, 1))
    options = parser.parse_args()
    events = os.open(options.events, os.O_WRONLY | os.O_APPEND)

    def tell(**event: object) -> None:
        os.write(events, json.dumps(event).encode() + b"\n")

    from benchmarks.gpu_check.workloads import FULL, TINY

    work = TINY if options.tiny else FULL
    cases: Cases = importlib.import_module(options.module).cases(work, options.events.parent)
    index, count = options.share
    names = [name for name in cases if options.only in name][index::count][options.skip :]
    for name in names:
        tell(begun=name)
        print(f"--- {name}")
        try:
            for row in cases[name]():
                tell(row=asdict(row))
        except Exception as error:
            traceback.print_exc()
            cause = f"{type(error).__name__}: {error}".partition("\n")[0][:100]
            tell(row=asdict(Row(name, cause, failed=True)))
            if name != names[-1] and not _device_works(work.device):
                break  # a new process takes the rest
        if work.device == "cuda" and name != names[-1]:
            release_memory()
    else:
        tell(ended=True)
    sys.stdout.flush()
    os._exit(0)  # an orderly exit may wait for a GPU that has failed


def _device_works(device: str) -> bool:
    """After an illegal access or a failed capture, every later call to CUDA fails too."""
    import torch

    try:
        return torch.rand(1, device=device).item() < 1
    except RuntimeError:
        return False


if __name__ == "__main__":
    main()
