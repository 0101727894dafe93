"""Paths as users type them."""

import os
from pathlib import Path


def expand_home(path: str | Path) -> Path:
    """As a shell does. pathlib raises instead for the `~name` of a user that this machine lacks."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
