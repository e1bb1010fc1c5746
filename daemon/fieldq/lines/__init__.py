"""Transports, and the worker that runs one transaction at a time on each."""
