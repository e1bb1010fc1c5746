"""The real daemon and its peers, each in its own process, against simulators and a real broker."""
