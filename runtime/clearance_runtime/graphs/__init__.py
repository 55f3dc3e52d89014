"""Which steps are captured, which graph a batch replays, and the check that replay is right."""
