# A starter config. As it stands it only reads, and only from this machine.
# After each edit:  fieldq check -c fieldq.yaml
# docs/config.md describes every key.

# gateway: plant1                 # this box's name in MQTT topics; default: the host name

mqtt:
  url: mqtt://127.0.0.1:1883      # mqtts://host:8883 for TLS
  # username: fieldq
  # password_file: mqtt-password  # relative paths start at this file's folder

# http: {listen: "127.0.0.1:8502"}  # the dashboard, and /metrics for Prometheus

# A line is one serial port or one host:port.
lines:
  plc: {tcp: "127.0.0.1:5020"}
  # bus: {serial: /dev/ttyUSB0, baud: 9600, format: 8N1}

# A device is one controller on a line, with a queue of its own.
devices:
  example:
    line: plc
    unit: 1
    poll: 1s
    points:
      # `address` counts from 0, as on the wire. `ref` is a manual's 40001 or 30001.
      # `fieldq probe` shows a register in both notations and in every word order.
      first_register: {table: holding, address: 0, type: uint16}
      # temperature: {ref: 30001, type: int16, scale: 0.1, units: °C}

      # Nothing can be written unless its point has `write`.
      # setpoint: {address: 10, type: int16, scale: 0.1, write: {min: 0, max: 250, idempotent: true}}

  # meter: {line: bus, unit: 2, profile: eastron-sdm120, poll: 5s}
