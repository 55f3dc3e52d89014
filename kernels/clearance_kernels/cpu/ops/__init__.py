"""The binding of each C kernel. Every module here is imported when the CPU backend is first used.

A binding makes its results with `new` and fills them with `launch`. It reads no tensor's values and runs no torch
operation but views, so the same code serves an eager step and a recording.
"""
