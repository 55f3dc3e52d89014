"""The program of a grammar's trial."""

import json
import os
import resource
import signal
import sys
import threading

from llguidance import LLMatcher, LLTokenizer

from clearance_runtime.sampling.grammar_source import grammar_source
from clearance_runtime.sampling.grammar_trial import Trial

STACK_BYTES = 2**20
MEMORY_BYTES = 2**31
NICENESS = 5  # the engine's threads come first


def _try(asked: bytes) -> None:
    try:
        source, unenforced = grammar_source(json.loads(asked))
    except RecursionError:
        return
    except Exception as error:  # the GBNF converter raises plain Exception
        trial = Trial(error=str(error))
    else:
        # Its errors are left for the real vocabulary to find: a grammar may name tokens.
        LLMatcher(LLTokenizer("byte"), source, log_level=0).compute_bitmask()
        trial = Trial(source, tuple(unenforced))
    print(json.dumps(trial))


def _main() -> None:
    os.nice(NICENESS)
    for kind, limit in ((resource.RLIMIT_DATA, MEMORY_BYTES), (resource.RLIMIT_CORE, 0)):
        _, ceiling = resource.getrlimit(kind)
        if ceiling == resource.RLIM_INFINITY or limit < ceiling:
            resource.setrlimit(kind, (limit, limit))
    signal.setitimer(signal.ITIMER_PROF, float(sys.argv[1]))  # its signal ends the process
    threading.stack_size(STACK_BYTES)
    threading.Thread(target=_try, args=[sys.stdin.buffer.read()]).start()


if __name__ == "__main__":
    _main()
