"""CPU for each poll, and polls a second, over Modbus TCP."""

import time

from benchmarks.contenders import Fieldq, Work
from benchmarks.measure import Tap, rss_mib, show
from tests.harness import Rig


def cost(contender, work, warm_s, seconds):
    """Published polls a second, CPU µs for each, and resident MiB."""
    with Rig() as rig:
        tap = Tap(rig, '"r0"')
        process = contender(rig, work).process
        tap.reach(1)
        time.sleep(warm_s)
        rate, cpu_s = tap.rate(seconds, process)
        return rate, cpu_s * 1e6, rss_mib(process)


def cpu(contenders, scale):
    """20 TCP devices at 100 ms. fieldq's 60 s windows are left to fill first."""
    for registers in (10, 100):
        work = Work(lines=20, addresses=tuple(range(registers)), interval_s=0.1)
        rows = []
        for contender in contenders:
            rate, cpu_us, rss = cost(contender, work, (60 if contender is Fieldq else 3) * scale, 20 * scale)
            rows.append({"program": contender.name, "polls/s": rate, "CPU µs a poll": cpu_us, "RSS MiB": rss})
        show(f"20 TCP devices at 100 ms, {registers} registers", rows)


def flat_out(contenders, scale):
    """20 TCP devices, polled as fast as the program can."""
    rows = []
    for contender in contenders:
        rate, cpu_us, _ = cost(contender, Work(lines=20), 2, 10 * scale)
        rows.append({"program": contender.name, "polls/s": rate, "CPU µs a poll": cpu_us})
    show("Flat out: 20 TCP devices, 10 registers", rows)
