"""What is wrong with a device, why we think so, and what to do next.

Each rule is a pure function of the evidence. Its `bar` scales the thresholds: 1 to raise a verdict, and less
to keep one, so that a fault near a threshold does not flap.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from fieldq.plant import Protocol
from fieldq.timing.evidence import Evidence, transfer_limit_s, transfer_need_s
from fieldq.timing.forecasts import drained_in_s, full_in_s
from fieldq.timing.window import ms

ADVICE = {
    "wait": "Send less, poll less often, or merge reads.",
    "line_wait": "Poll the neighbour less often, shorten its timeout, or move it to another line.",
    "prepare": "Check how long connecting takes, and the gateway's CPU load.",
    "response": "Check the device's load and the network path to it.",
    "transfer": "Check the baud rate, the converter's packing time and the adapter's latency.",
    "parse": "Check the gateway's CPU load.",
    "finish": "Check the gateway's CPU load and the broker.",
    "storage": "Check the disk that holds state_dir, and what else writes to it.",
}
AILMENTS = frozenset({"device_slow", "transfer_slow", "link_errors", "overloaded"})
"""The verdicts of a device that takes more of its line than was planned."""
NOTABLE_STALL_S = 0.3
_STATES = ("paused", "offline", "held")
_KEEP = 0.5
_JITTER_S = 0.05
"""A busy box or network adds this much to a reply now and then."""
_LARGEST_FRAME = 256


@dataclass(frozen=True, slots=True)
class Verdict:
    code: str
    summary: str
    culprit: str | None = None
    evidence: dict[str, Any] = field(default_factory=dict)
    certain: bool = False
    """It needs no second look."""
    linger_s: float = 0.0
    """How long it stands once its evidence has gone."""

    def payload(self) -> dict[str, Any]:
        return {
            "code": self.code,
            "summary": self.summary,
            "culprit": self.culprit,
            "evidence": self.evidence,
        }


def span(seconds: float) -> str:
    """For a sentence: `0.4 ms`, `150 ms`, `2.5 s`."""
    if seconds >= 0.9995:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds * 1e3:.0f} ms" if seconds >= 0.01 else f"{seconds * 1e3:.1f} ms"


def _state(e: Evidence, bar: float) -> Verdict | None:
    now, name = e.situation, e.device.name
    if now.state == "paused":
        return Verdict("paused", f"It was paused; `fieldq resume {name}` starts it again.", certain=True)
    if now.state == "offline":
        summary = "It does not answer. Check its power, wiring, address and the line's settings."
        summary += f" Last error: {now.detail}" if now.detail else ""
        return Verdict("offline", summary, name, {"detail": now.detail, "held": now.held}, True)
    if now.held:
        waiting = "1 command waits" if now.held == 1 else f"{now.held} commands wait"
        summary = f"{waiting} for a person. Look at the machine, then use `fieldq resolve`."
        return Verdict("held", summary, None, {"held": now.held}, True)
    return None


def _stalled(e: Evidence, certain: bool) -> Verdict:
    recent = e.recent
    busy = recent.stalled_busy_s >= recent.stalled_s / 2
    cause = (
        "it was busy on the CPU. Poll less, or split the plant over two gateways."
        if busy
        else "it was blocked or got no CPU. Look for swapping, CPU limits and other busy programs."
    )
    summary = f"fieldq stalled for {span(recent.stalled_s)} of the last {span(recent.seconds)}: {cause}"
    facts = {"stalled_ms": ms(recent.stalled_s), "cause": "busy" if busy else "blocked"}
    return Verdict("program_stalled", summary, "fieldq", facts, certain)


def _stalled_for(share: float, e: Evidence, bar: float) -> bool:
    return e.recent.stalled_s >= bar * max(NOTABLE_STALL_S, share * e.recent.seconds)


def _program_lags(e: Evidence, bar: float) -> Verdict | None:
    """Many short stalls, as on a busy box. They must not hide a fault that the other replies prove."""
    return _stalled(e, certain=False) if _stalled_for(0.1, e, bar) else None


def _program_stalled(e: Evidence, bar: float) -> Verdict | None:
    recent, now = e.recent, e.situation
    if e.longest_stall_s >= min(1.0, e.device.timeout_s) or _stalled_for(0.3, e, 1.0):
        return _stalled(e, certain=True)
    age_s = now.oldest_age_s or 0.0
    idle = not recent.transactions and not now.stuck and now.line_use < 0.05
    # Commands may wait on purpose, for a probe or for `min_interval`.
    if idle and now.depth > now.commands and age_s > 5 + 3 * e.device.timeout_s + e.device.gap_s:
        summary = f"A job has waited {span(age_s)} on an idle line. Read the log, then restart fieldq."
        return Verdict("program_stalled", summary, "fieldq", {"oldest_age_ms": ms(age_s), "cause": "worker"})
    return None


def _link_errors(e: Evidence, bar: float) -> Verdict | None:
    if e.situation.echo:
        summary = f"The adapter hears its own requests. Set `echo: true` on line {e.line.name}."
        return Verdict("link_errors", summary, e.line.name, {"echo": True})
    seen = e.longer
    errors = seen.timeouts + seen.garbled + seen.link_losses
    if errors < int(3 * bar) or errors < 0.02 * bar * seen.transactions:
        return None
    _, what, advice = max(
        (seen.garbled, "garbled replies", "Check wiring, termination and parity, and for a second master."),
        (seen.timeouts, "timeouts", "Check the wiring or network, and that `timeout` is long enough."),
        (seen.link_losses, "lost connections", "Check the cable, and the device's limit on connections."),
    )
    counts = {
        name: int(getattr(seen, name)) for name in ("transactions", "timeouts", "garbled", "link_losses")
    }
    summary = f"{errors:.0f} of {seen.transactions:.0f} transactions failed, mostly with {what}. {advice}"
    # Rare errors leave long clean stretches by chance.
    return Verdict("link_errors", summary, e.line.name, counts, linger_s=4 * seen.seconds / errors)


def _line_noise(e: Evidence, bar: float) -> Verdict | None:
    seen = e.longer
    if seen.line_errors < max(5, 0.1 * seen.transactions) * bar:
        return None
    summary = (
        f"The line carried {seen.line_errors:.0f} stray bytes or frames in {span(seen.seconds)}. "
        "Check its bias and termination, and look for a second master or a device that answers too late."
    )
    return Verdict("link_errors", summary, e.line.name, {"line_errors": int(seen.line_errors)})


def _stuck(e: Evidence, bar: float) -> Verdict | None:
    stage, line = e.stuck_stage, e.line
    if stage is None:
        return None
    wire_s = transfer_need_s(line, _LARGEST_FRAME * (2 if line.protocol is Protocol.MODBUS_ASCII else 1))
    if stage == "response":
        code, culprit, limit_s = (
            "device_slow",
            e.device.name,
            e.device.slow_after_s + (wire_s if line.baud else 0),
        )
    elif stage == "transfer":
        code, culprit, limit_s = "transfer_slow", line.name, max(0.25, transfer_limit_s(wire_s))
    else:
        code, culprit = "processing_slow", "storage" if stage == "storage" else "fieldq"
        limit_s = 0.5 + line.silence_s + line.connect_delay_s
    if e.stuck_s <= limit_s:
        return None
    summary = f"A job has been in `{stage}` for {span(e.stuck_s)} and is still there. {ADVICE[stage]}"
    facts = {"stage": stage, "stuck_ms": ms(e.stuck_s)}
    return Verdict(code, summary, culprit, facts, certain=e.stuck_s >= limit_s + e.interval_s)


def _processing_slow(e: Evidence, bar: float) -> Verdict | None:
    recent = e.recent
    if not recent.laboured:
        return None
    parts = {"prepare": recent.prepare_s, "parse": recent.parse_s, "finish": recent.finish_s}
    own_s = sum(parts.values())
    dominates = own_s >= 0.5 * bar * recent.service_s and (recent.laboured >= 3 * bar or own_s >= bar)
    # A few slow commits would vanish among many quick polls.
    fewest = 2 if recent.storage_s >= 0.5 else 4
    if not dominates and recent.laboured_stored < max(fewest, 0.5 * recent.stored) * bar:
        return None
    stage = "storage" if recent.storage_s >= own_s / 2 else max(parts, key=parts.__getitem__)
    parts["storage"] = recent.storage_s
    facts = {"stage": stage} | {f"{name}_ms": ms(part / recent.laboured) for name, part in parts.items()}
    summary = (
        f"fieldq spent {span(own_s / recent.laboured)} on each of {recent.laboured:.0f} transactions, "
        f"mostly in `{stage}`. {ADVICE[stage]}"
    )
    return Verdict("processing_slow", summary, "storage" if stage == "storage" else "fieldq", facts)


def _prevails(count: float, seconds: float, e: Evidence, bar: float) -> bool:
    """Most replies, or a good part of them, or enough to take a good part of the time."""
    answered = e.recent.answered
    return (
        count >= max(2, 0.5 * answered) * bar
        or count >= max(5, 0.2 * answered) * bar
        or (count >= 3 * bar and seconds >= 0.25 * bar * e.recent.seconds)
    )


def _device_slow(e: Evidence, bar: float) -> Verdict | None:
    recent = e.recent
    if not recent.slow:
        return None
    grave = recent.overlong >= 0.5 * bar * recent.answered or (
        recent.overlong and recent.slow_s >= 0.25 * bar * recent.seconds
    )
    if not grave and not _prevails(recent.slow, recent.slow_s, e, bar):
        return None
    took_s, usual_s = recent.slow_s / recent.slow, recent.slow_usual_s / recent.slow
    if not grave and took_s - usual_s < _JITTER_S and recent.slow < max(5, 0.6 * recent.answered) * bar:
        return None
    known = 0 < usual_s < took_s / 2
    against = f"the usual {span(usual_s)}" if known else f"a `slow_after` of {span(e.device.slow_after_s)}"
    summary = (
        f"{recent.slow:.0f} of {recent.answered:.0f} replies took {span(took_s)}, against {against}. "
        + ADVICE["response"]
    )
    facts = {
        "response_ms": ms(took_s),
        "baseline_ms": ms(usual_s) if usual_s else None,
        "slow_after_ms": ms(e.device.slow_after_s),
        "slow": int(recent.slow),
        "replies": int(recent.answered),
    }
    return Verdict("device_slow", summary, e.device.name, facts)


def _transfer_slow(e: Evidence, bar: float) -> Verdict | None:
    recent = e.recent
    if not recent.dragged or not _prevails(recent.dragged, recent.dragged_s, e, bar):
        return None
    took_s, need_s = recent.dragged_s / recent.dragged, recent.dragged_need_s / recent.dragged
    need = f"their size needs {span(need_s)}" if need_s else "they should come in one piece"
    summary = f"Replies take {span(took_s)} from first byte to last, where {need}. {ADVICE['transfer']}"
    if not e.line.baud:
        summary += " If there is a serial bus behind this line, set its `baud`."
    facts = {"transfer_ms": ms(took_s), "expected_ms": ms(need_s), "slow": int(recent.dragged)}
    return Verdict("transfer_slow", summary, e.line.name, facts)


def _backed_up(e: Evidence, bar: float) -> bool:
    age_s = e.situation.oldest_age_s or 0.0
    if e.backlog >= 5 * bar and age_s >= 0.25 * bar and (e.busy >= 0.7 * bar or age_s >= e.interval_s):
        return True
    return e.recent.turned_away >= max(3, 0.02 * e.recent.arrived) * bar


def _skips_polls(e: Evidence, bar: float) -> bool:
    return not e.situation.continuous and e.recent.skipped >= max(3, 0.1 * e.recent.completed) * bar


def _line_contended(e: Evidence, bar: float) -> Verdict | None:
    now, recent = e.situation, e.recent
    if now.neighbour is None:
        return None
    name, share = now.neighbour
    if recent.transactions:
        if recent.line_wait_s <= (0.25 + 0.25 * bar) * recent.wait_s:
            return None
        waited_s = recent.line_wait_s / recent.transactions
        # Taking turns is normal. It is a fault once work is lost or one device hogs it.
        if now.neighbour_ails:
            too_much = share >= 0.3 + 0.25 * bar
        else:
            too_much = (
                not now.line_continuous and now.line_use >= 0.6 + 0.2 * bar and share >= 0.4 + 0.2 * bar
            )
        hogged = (
            too_much
            and recent.transactions >= 2 * bar
            # The wait comes and goes as their rounds drift, so the verdict stays while the hog does.
            and (bar < 1 or waited_s >= max(0.05, recent.service_s / recent.transactions))
        )
        starved = _skips_polls(e, bar) and recent.line_wait_s >= 0.1 * bar * recent.seconds
        if not (hogged or starved or _backed_up(e, bar)):
            return None
    else:
        waited_s = now.oldest_age_s or 0.0
        if share < 0.5 * bar or waited_s < max(1.0, 2 * e.interval_s) * bar:
            return None
    summary = f"Jobs wait {span(waited_s)} for line {e.line.name}, which is {now.line_use:.0%} busy; "
    summary += (
        f"{name} has it {share:.0%} of the time. {ADVICE['line_wait']}"
        if share >= 0.4
        else f"{name} has the most, {share:.0%}. Poll less often, raise the baud rate, or split the line."
    )
    facts = {
        "line_wait_ms": ms(waited_s),
        "line_use": round(now.line_use, 3),
        "culprit_share": round(share, 3),
        "polls_skipped": int(recent.skipped),
    }
    return Verdict("line_contended", summary, name, facts)


def _overloaded(e: Evidence, bar: float) -> Verdict | None:
    recent, backed_up = e.recent, _backed_up(e, bar)
    if not recent.transactions or not recent.seconds:
        return None
    if not backed_up and not (_skips_polls(e, bar) and e.busy >= 0.7 * bar):
        return None
    arrived, served = e.trend.arrived / e.trend.seconds, e.trend.completed / e.trend.seconds
    service_s = recent.service_s / recent.transactions
    odd_s = recent.slow_s + recent.dragged_s + recent.prepare_s + recent.parse_s + recent.finish_s
    if bar == 1 and (odd_s > recent.service_s / 2 or e.stuck_s > max(0.1, 4 * service_s)):
        return None  # Service is not steady, and another rule will soon have seen enough to say why.
    if backed_up:
        summary = f"Jobs arrive at {arrived:.1f}/s and are served at {served:.1f}/s; {e.situation.depth} wait"
        if (drained := drained_in_s(e)) is not None:
            summary += f", which will take {span(drained)} to drain"
        elif full := full_in_s(e):
            summary += f", and the queue will be full in {span(full)}"
        elif recent.turned_away:
            summary += f", and {recent.turned_away:.0f} were turned away"
    else:
        summary = f"Polls fall due faster than they are served: {recent.skipped:.0f} were skipped"
    facts = {
        "arrived_per_s": round(arrived, 2),
        "completed_per_s": round(served, 2),
        "service_ms": ms(service_s),
        "depth": e.situation.depth,
        "turned_away": int(recent.turned_away),
        "polls_skipped": int(recent.skipped),
    }
    return Verdict(
        "overloaded", f"{summary}. A transaction takes {span(service_s)}. {ADVICE['wait']}", None, facts
    )


# Causes come before their effects: a slow device also builds a backlog, and a stall also skips polls.
_RULES: tuple[tuple[str | None, Callable[[Evidence, float], Verdict | None]], ...] = (
    (None, _state),
    ("program_stalled", _program_stalled),
    ("link_errors", _link_errors),
    ("processing_slow", _processing_slow),
    ("device_slow", _device_slow),
    ("transfer_slow", _transfer_slow),
    (None, _stuck),
    ("line_contended", _line_contended),
    ("program_stalled", _program_lags),
    ("overloaded", _overloaded),
    ("link_errors", _line_noise),
)
_OK = Verdict("ok", "Nothing to do.")
_OK_CONTINUOUS = Verdict("ok", "Nothing to do. The line is full because polls are continuous.")


def diagnose(evidence: Evidence, standing: str = "ok") -> Verdict:
    for code, rule in _RULES:
        if verdict := rule(evidence, _KEEP if code == standing else 1.0):
            return verdict
    return _OK_CONTINUOUS if evidence.situation.line_continuous else _OK


class Judge:
    """Changes its verdict only on a second look, and is slow to clear a fault that has come back before."""

    __slots__ = ("_cleared", "_doubts", "_seen_at", "_stay_s", "_window_s", "verdict")

    def __init__(self, window_s: float) -> None:
        self.verdict = _OK
        self._window_s = window_s
        self._doubts: tuple[str, ...] = ()
        self._seen_at = 0.0
        self._stay_s = 0.0
        self._cleared: tuple[str, float] = ("ok", 0.0)

    def peek(self, evidence: Evidence) -> Verdict:
        found = diagnose(evidence, self.verdict.code)
        return found if self._beyond_doubt(found) else self.verdict

    def advance(self, now: float, evidence: Evidence) -> Verdict:
        standing = self.verdict.code
        found = diagnose(evidence, standing)
        if not self._beyond_doubt(found):
            if found.code == "ok" and now - self._seen_at < self._stay_s:
                return self.verdict
            if found.code not in self._doubts:
                self._doubts += (found.code,)
                return self.verdict
        if found.code == "ok" != standing:
            self._cleared = (standing, now)
        elif found.code != standing:
            code, cleared_at = self._cleared
            returned = code == found.code and now - cleared_at < self._window_s
            self._stay_s = self._window_s if returned else min(found.linger_s, self._window_s / 2)
        elif standing != "ok" and not found.certain and diagnose(evidence).code == "ok":
            found = replace(found, summary=f"It has eased. {found.summary}")
        self.verdict, self._seen_at, self._doubts = found, now, ()
        return found

    def _beyond_doubt(self, found: Verdict) -> bool:
        standing = self.verdict.code
        if (standing, found.code) == ("link_errors", "offline"):
            return False  # On a bad link, a few misses in a row come and go.
        return found.certain or found.code == standing or (standing in _STATES and found.code == "ok")
