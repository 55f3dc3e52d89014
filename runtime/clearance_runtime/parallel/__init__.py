"""Tensor parallelism in one pod. Rank 0 schedules and samples; the others, a process each, repeat its calls."""
