"""The ways in and out. Each is a thin layer over `fieldq.gateway.Gateway`."""
