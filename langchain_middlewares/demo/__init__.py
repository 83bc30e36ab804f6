"""A support agent's day, in which each middleware steps in."""
