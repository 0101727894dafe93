"""What a user is told beside a command's output."""

import sys
from collections.abc import Iterable


def print_notices(notices: Iterable[str]) -> None:
    """On standard error, so that they never mix with JSON or with predictions."""
    for notice in notices:
        print(f"Note: {printable(notice)}", file=sys.stderr)


def printable(text: str) -> str:
    """Users' text with its control characters escaped, which a terminal would otherwise obey."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
