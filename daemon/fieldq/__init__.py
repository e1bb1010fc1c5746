"""Per-device queues, durable commands and timings for Modbus and serial devices."""
