"""Whether the weights and the cache fit. A lower bound denies, and an estimate warns."""

from clearance.memory.fit import estimate, fit

__all__ = ["estimate", "fit"]
