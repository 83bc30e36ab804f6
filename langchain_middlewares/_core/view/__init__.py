"""The view: what a model is sent, which is made from the record and a few stored decisions.

`sending` leads a request through `repair`, `notices` and `binding`. `asking` then fits it to one
model with `rewrites` and `roles`, and checks the reply with `streamed` and `replies`. `marks` are
what a reply remembers of all this, and `growing` keeps each step's work to what is new.
"""
