"""MQTT: telemetry and results out, commands and reads in."""
