"""Stamps, windows, verdicts and reports. No sockets, and the time is passed in."""
