"""Images in: reading them, cutting them into patches, and encoding them under graphs."""
