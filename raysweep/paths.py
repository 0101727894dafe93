"""Paths as users type them, and the file that marks a sweep's folder."""

import os
from pathlib import Path

MARKER = "raysweep.json"


def expand_home(path: str | Path) -> Path:
    """As a shell does. pathlib raises instead for the `~name` of a user that this machine lacks."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
