"""The Modbus TCP front door, through which other masters share the device queues."""
