"""`make demo`: from a denied manifest to a streamed reply, on a real control plane."""
