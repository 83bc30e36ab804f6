"""Find personal data and secrets in text. Nothing here knows of messages or of state."""
