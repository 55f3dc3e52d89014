"""`make gpu-check`: the tests that need a GPU, then benchmarks on random weights of real shapes."""
