# A small simulated plant:  fieldq-sim config/scenario.yaml
# It prints the `lines` section of a fieldq config that reaches these devices. See docs/simulator.md.

lines:
  bus:
    transport: serial           # a pty behind a symlink; `path` fixes the symlink's name
    baud: 9600                  # requests and replies take as long as on a wire
    strict_gap: true            # ignore a request that comes within 3.5 characters of a reply
    devices:
      oven:
        unit: 1
        delay: 20ms             # from the end of a request to the start of its reply
        holding: {10: 1800, 20: 0}
        coils: {0: true}
        waves:                  # values that move
          - {table: input, address: 0, type: int16, min: 1750, max: 1850, period: 1m}
        faults:
          # Slow for 15 s of every minute, from the 20th second on.
          - {slow: 300ms, start: 20s, duration: 15s, every: 1m}
          # One write in ten is executed, but its reply is lost.
          - {lost: true, only: writes, probability: 0.1, seed: 1}
      meter:
        unit: 2
        functions: [4]          # the others get exception 1
        illegal: exception      # addresses that are not given here get exception 2
        input: {0: [0x4366, 0x0000]}    # a list fills consecutive registers: 230.0 as float32
        faults:
          - {corrupt: true, probability: 0.02}

  plc:
    transport: tcp              # on a free loopback port; `port` fixes it
    one_connection: true
    close_idle: 30s
    devices:
      press:
        rate: 8                 # serves eight requests a second
        holding: {0: [1, 2, 3]}
        faults:
          - {silent: true, start: 90s, duration: 10s, every: 2m}    # as if unpowered

  scale:
    transport: tcp
    protocol: text
    devices:
      scale:
        terminator: "\r\n"
        values: {weight: 12.5, tare: 0}
        queries: {"SI": "S S {weight} kg", "TA": "TA A {tare} kg"}
        commands: ['TA (?P<tare>\d+(\.\d+)?) kg']   # each named group sets that value
        ok: "TA A"
        error: "ES"
