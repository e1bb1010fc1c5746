"""Where a config's files and state are, without the cost of validating it."""

import os
import re
from pathlib import Path

from fieldq.config.document import parse, read_bytes
from fieldq.config.problems import Problems


def state_dir(path: Path) -> Path:
    """As the daemon computes it, even if the rest of the file is half edited. Raises `ConfigError`."""
    data = read_bytes(path)
    if b"state_dir" not in data.replace(b"\0", b""):
        return default_state_dir(path)
    # The key's own line is nearly always enough, and does not depend on the rest being valid.
    for source in (*re.findall(rb"(?m)^(?:\xef\xbb\xbf)?state_dir *:[^\r\n>|]*\r?$", data)[:1], data):
        problems = Problems()
        root = parse(source, str(path), problems)
        if root and isinstance(written := (root / "state_dir").value, str):
            try:
                return resolve(written, path)
            except ValueError as error:
                (root / "state_dir").fail(str(error))
    if re.search(rb"(?m)^[^#\n]*state_dir", data):
        problems.raise_any()
    return default_state_dir(path)


def default_state_dir(config: Path) -> Path:
    if from_systemd := os.environ.get("STATE_DIRECTORY"):
        return Path(from_systemd.split(":")[0])
    if Path(os.path.abspath(config)).is_relative_to("/etc/fieldq"):
        return Path("/var/lib/fieldq")
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "fieldq"


def resolve(written: str, config: Path) -> Path:
    """A path in the file `config`, with `~` and `${NAME}` expanded."""

    def variable(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if not os.environ.get(name):
            raise ValueError(f"the environment variable {name} is not set; set it, or write the whole path")
        return os.environ[name]

    if not written.isprintable():
        raise ValueError("the path holds a control character; remove it")
    expanded = os.path.expanduser(re.sub(r"\$\{(\w+)\}|^\$(\w+)", variable, written))
    return Path(os.path.abspath(config.parent / expanded))
