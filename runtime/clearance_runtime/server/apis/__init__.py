"""Other APIs, as translations onto the chat path."""
