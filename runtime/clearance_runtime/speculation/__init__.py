"""Guessing the next tokens, so that one step of the target can verify several."""
