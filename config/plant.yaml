# yaml-language-server: $schema=fieldq.schema.json
# A fuller example, to read and to borrow from. Its addresses are reserved for documentation and lead nowhere.
# Check it with:  fieldq check -c config/plant.yaml

gateway: bakery

mqtt:
  url: mqtts://broker.example.com
  # username: bakery
  # password_file: ${CREDENTIALS_DIRECTORY}/mqtt-password
  buffer: 50MiB                     # keep values on disk while the broker is away

http: {listen: "127.0.0.1:8502"}
home_assistant: true

# An existing HMI reads the oven through fieldq's queue, as unit 1.
server: {listen: "127.0.0.1:5020", units: {1: oven}, writes: false}

lines:
  bus: {serial: /dev/ttyUSB0, baud: 19200, format: 8E1}
  plc: {tcp: "192.0.2.10:502"}
  # A serial converter that passes RTU frames on unchanged. `baud` is the speed behind it.
  meters: {tcp: "192.0.2.11:4001", protocol: modbus-rtu, baud: 9600}
  scale: {serial: /dev/ttyUSB1, protocol: text}

# Keys that start with x- are ignored, which makes them a place for anchors.
x-meter: &meter {line: meters, poll: 5s, publish: on_change}

devices:
  oven:
    line: bus
    unit: 1
    timeout: 500ms
    never_read: ["100-109"]         # reading these would clear its fault log
    points:
      temperature: {table: input, address: 0, type: int16, scale: 0.1, invalid: [0x8000], units: °C}
      mode: {table: input, address: 1, enum: {0: off, 1: heating, 2: holding}}
      door_open: {table: input, address: 2, bit: 3}
      serial_number: {address: 200, type: string, length: 8, poll: 1h}
      setpoint:
        address: 10
        type: int16
        scale: 0.1
        units: °C
        write: {min: 0, max: 250, idempotent: true, verify: 3s}
      run: {table: coil, address: 0, write: {idempotent: true}}
    actions:
      # Overtakes the queue. It is no emergency stop: a broker can delay or drop it.
      stop: {priority: critical, writes: [{point: run, value: false}]}
      preheat: {writes: [{point: setpoint, value: 180}, {point: run, value: true}]}

  mixer:
    line: plc
    poll: 250ms
    queue: {command_ttl: 10s}       # a dose that is later than this must not run
    points:
      speed: {ref: 40001, type: float32, order: CDAB, units: rpm}
      # Each write doses once more, so it is not idempotent and is never resent.
      dose: {ref: 40021, poll: never, units: g, write: {idempotent: false, min: 1, max: 500}}

  mains: {<<: *meter, unit: 1, profile: eastron-sdm630}
  lighting:
    <<: *meter
    unit: 2
    profile: eastron-sdm120
    select: [power, import_energy]
    points:
      power: {deadband: 5}          # added to the profile's point

  scale:
    line: scale
    text: {terminator: "\r\n", ack: OK, error: 'ERR.*'}
    points:
      weight: {request: "W?", reply: 'W +(\S+) kg', units: kg}
      tare: {write: {template: "TARE {value:.3f}", idempotent: true, min: 0, max: 30}}
