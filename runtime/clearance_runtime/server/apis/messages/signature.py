"""A thinking block's signature. It proves nothing, but carries an omitted thought to the next turn."""

import base64

_PREFIX = "clearance."


def signature_of(omitted: str) -> str:
    return _PREFIX + base64.b64encode(omitted.encode()).decode()


def thought_in(signature: str) -> str:
    """Empty for another server's."""
    try:
        return base64.b64decode(signature[len(_PREFIX) :]).decode() if signature.startswith(_PREFIX) else ""
    except ValueError:
        return ""
