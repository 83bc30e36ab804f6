"""One hook body for sync and async runs."""
