"""The one line that tells Kubernetes, and through it the operator, why the engine stopped."""

import os
import signal
import sys
from pathlib import Path

TERMINATION_LOG = Path("/dev/termination-log")
MAX_BYTES = 4000  # the kubelet keeps 4,096

_SECRETS = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "VLLM_API_KEY")


def how_it_ended(status: int) -> str:
    """For a child process's return code."""
    if status >= 0:
        return f"exited with status {status}"
    hint = ", which usually means that the pod ran out of memory" if status == -signal.SIGKILL else ""
    return f"was ended by signal {-status} ({signal.strsignal(-status)}){hint}"


def report(message: str) -> None:
    """`message` has the form "<Reason>: <cause>"."""
    for name in _SECRETS:  # the line is quoted in the resource's status, which more people can read than its Secrets
        if secret := os.environ.get(name, "").strip():
            message = message.replace(secret, f"<{name}>")
    print(message, file=sys.stderr, flush=True)
    chosen = os.environ.get("CLEARANCE_TERMINATION_LOG")
    if not chosen and not TERMINATION_LOG.exists():
        return  # outside a pod there is none, and none should be made
    line = "; ".join(part.strip() for part in message.splitlines() if part.strip())
    shortened = line.encode(errors="replace")[:MAX_BYTES].decode(errors="ignore")
    try:
        Path(chosen or TERMINATION_LOG).write_text(shortened + "\n", encoding="utf-8")
    except OSError as error:
        print(f"cannot write the termination message: {error}", file=sys.stderr)
