"""Requests, replies and point values, to and from bytes. No I/O."""
