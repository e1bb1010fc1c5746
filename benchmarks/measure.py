"""What the benchmarks measure with."""

import socket
import subprocess
import threading
import time
from pathlib import Path

from tests.harness import wait_for


def cpu_s(process):
    threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def rss_mib(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmRSS:")[1].split()[0]) / 1024


def percentile(samples, share):
    ordered = sorted(samples)
    return ordered[min(int(share * len(ordered)), len(ordered) - 1)]


def show(title, rows):
    """Prints rows, which are dicts with the same keys, as a Markdown table."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    for row in rows:
        print(f"| {' | '.join(_cell(row.get(column)) for column in columns)} |", flush=True)


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)


def slow_fsync(folder, seconds):
    """The environment in which each fsync of a process takes so much longer, as on an SD card."""
    library = Path(folder) / "slow_fsync.so"
    source = Path(__file__).with_name("slow_fsync.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return {"LD_PRELOAD": library, "FSYNC_US": round(seconds * 1e6)}


class Tap:
    """Counts a piece of text in what the broker delivers. It parses nothing, so it takes little CPU."""

    def __init__(self, rig, text, topic="#"):
        self.count = 0
        self._text = text.encode()
        self._socket = rig.enter_context(socket.create_connection(("127.0.0.1", rig.broker.port)))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.sendall(_packet(0x10, _field("MQTT") + b"\x04\x02\0\0" + _field("")))
        self._socket.sendall(_packet(0x82, b"\0\1" + _field(topic) + b"\0"))
        self._socket.recv(9, socket.MSG_WAITALL)
        self._changed = threading.Condition()
        threading.Thread(target=self._read, daemon=True).start()

    def publish(self, *messages):
        self._socket.sendall(
            b"".join(_packet(0x30, _field(topic) + text.encode()) for topic, text in messages)
        )

    def reach(self, count, timeout=60):
        with self._changed:
            assert self._changed.wait_for(lambda: self.count >= count, timeout), (
                f"only {self.count} of {count}"
            )

    def rate(self, seconds, process=None):
        """Its count a second and, for a process, the CPU seconds for each one counted."""
        wait_for(lambda: self.count, 60)
        count, cpu, start = self.count, process and cpu_s(process), time.monotonic()
        time.sleep(seconds)
        count = self.count - count
        return count / (time.monotonic() - start), process and (cpu_s(process) - cpu) / max(count, 1)

    def _read(self):
        tail = b""
        try:
            while data := self._socket.recv(1 << 18):
                data = tail + data
                tail = data[1 - len(self._text) :]
                with self._changed:
                    self.count += data.count(self._text)
                    self._changed.notify_all()
        except OSError:
            return


def _field(text):
    return len(text.encode()).to_bytes(2) + text.encode()


def _packet(kind, body):
    head, size = bytearray([kind]), len(body)
    while size > 0x7F:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes(head) + bytes([size]) + body
