"""From a checkpoint on disk to packed weights."""
