"""What a person can do, once for every front end.

An operation takes a client and typed arguments, returns views and raises the errors in `errors`. It never prints: one
that takes a while reports through a callback.
"""
