"""What the host spends on a step, on sampling and on HTTP, beside an earlier commit in the same run."""
