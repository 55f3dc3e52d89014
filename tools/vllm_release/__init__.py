"""Writes what Clearance knows of a vLLM release, from that release's wheel."""
