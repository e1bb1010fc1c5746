"""Durable commands: their lifecycle, their order and their store."""
