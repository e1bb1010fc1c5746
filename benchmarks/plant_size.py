"""Hundreds and thousands of devices."""

import time

from benchmarks.contenders import Fieldq, Work
from benchmarks.measure import Tap, rss_mib, show
from fieldq.control_socket import call
from tests.harness import Rig


def size(contenders, scale):
    """Devices of 20 points at 1 s, each on a TCP line of its own, once the windows are full."""
    rows = []
    for devices in (50, 500, 5000):
        with Rig() as rig:
            tap = Tap(rig, '"r0"', "+/+/+/values")
            daemon = Fieldq(
                rig, Work(lines=devices, addresses=tuple(range(20)), interval_s=1), wait=None
            ).process
            start = time.monotonic()
            tap.reach(devices, 120)
            ready_s = time.monotonic() - start
            time.sleep(65 * scale)
            rate, cpu_s = tap.rate(round(20 * scale), daemon)
            rss = rss_mib(daemon)
            gateway, *each = call(daemon.state_dir, "status")
            rows.append(
                {
                    "devices": devices,
                    "start to all polled, s": ready_s,
                    "polls/s": rate,
                    "skipped": sum(one["metrics"]["drop_reasons"].get("PollSkipped", 0) for one in each),
                    "not ok": sum(one["metrics"]["verdict"]["code"] != "ok" for one in each),
                    "CPU µs a poll": cpu_s * 1e6,
                    "RSS MiB": rss,
                    "loop lag p99 ms": gateway["metrics"]["loop"]["lag_ms"]["p99"],
                }
            )
    show("Plant size", rows)
