"""The file that tells a sweep from any other folder, and gives its format version."""

import json

from raysweep.paths import MARKER
from raysweep.store.files import Files, StoreError

FORMAT = 2
PLAN = "plan.json"


def mark(files: Files) -> None:
    check_usable(files)
    files.write(MARKER, json.dumps({"format": FORMAT}).encode())


def check_usable(files: Files) -> None:
    """Raise unless this is a sweep that we can continue, or a place with nothing in it."""
    # Listed first: a rival that starts the sweep just now writes the marker before anything else.
    present = [name for name in files.entries("") if not name.startswith(".") and name != "lost+found"]
    if present and not _is_sweep(files):
        raise StoreError(
            f"{files.label} is not a sweep, and not empty (it holds {min(present)}). "
            "Choose a new or empty folder with --output."
        )


def check_sweep(files: Files) -> None:
    if not _is_sweep(files):
        raise StoreError(f"there is no sweep at {files.label}. Give the --output of a `raysweep run`.")


def _is_sweep(files: Files) -> bool:
    data = files.read(MARKER)
    if data is None:
        return False
    try:
        version = int(json.loads(data)["format"])
    except (ValueError, LookupError, TypeError):
        return files.size(PLAN) is not None  # a torn marker, or else somebody's file of the same name
    if version > FORMAT:
        raise StoreError(
            f"{files.label} has format {version}, and this raysweep reads up to {FORMAT}. Upgrade raysweep."
        )
    return True
