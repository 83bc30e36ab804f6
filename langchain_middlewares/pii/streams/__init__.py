"""Restore and clean what a run streams, a token at a time."""
