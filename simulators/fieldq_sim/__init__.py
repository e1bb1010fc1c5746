"""Simulated Modbus and text devices with scripted faults."""
