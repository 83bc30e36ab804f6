"""The view: what a model is sent, made from the record."""
