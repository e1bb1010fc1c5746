"""Who goes next on a line, and what a poll reads. No I/O: the time is passed in."""
