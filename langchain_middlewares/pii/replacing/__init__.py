"""Take the values out of messages."""
