"""The whole engine on a CPU, beside llama.cpp and transformers: `python -m benchmarks.cpu`."""
