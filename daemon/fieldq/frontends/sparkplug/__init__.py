"""The gateway as a Sparkplug B edge node."""
