"""Rules that hold for both engines."""
