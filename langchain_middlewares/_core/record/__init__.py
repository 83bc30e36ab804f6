"""The record: the messages in graph state, which say what really happened."""
