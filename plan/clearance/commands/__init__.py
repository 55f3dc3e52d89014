"""The subcommands of `clearance` that need no extra. Each has `main(argv) -> int`."""
