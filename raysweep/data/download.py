"""Fetches the official MultiLexNorm release. Its licence lets raysweep download it, but not ship it."""

import hashlib
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock
import pooch
import requests

from raysweep.data.formats import read_file
from raysweep.data.paper import PUBLISHED, WITHOUT_DEV
from raysweep.data.sentence import GoldCheck
from raysweep.data.writing import require_empty
from raysweep.errors import RaysweepError
from raysweep.paths import expand_home
from raysweep.tasks import DEFAULT_TASK

RELEASE = "https://bitbucket.org/robvanderg/multilexnorm/raw/e92e5b8f111fea15c7c88aebd4c058f6a1ca8d74/data"
MANIFEST = "download.json"
_FILES = [
    f"{code}/{split}.norm"
    for code in PUBLISHED
    for split in ("train", "dev", "test")
    if split != "dev" or code not in WITHOUT_DEV
]
_TIMEOUT_SECONDS = 30


def cache_folder() -> Path:
    return expand_home(os.environ.get("RAYSWEEP_CACHE") or pooch.os_cache("raysweep")) / "multilexnorm"


def fetch(to: Path | None = None, url: str | None = None) -> Path:
    """The release's folder, downloaded unless it is there already. It appears whole or not at all."""
    folder = expand_home(to or cache_folder()).resolve()
    if not (folder / MANIFEST).exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder.with_name(f".{folder.name}.lock")):
            if not (folder / MANIFEST).exists():  # or another process fetched it while this one waited
                _download(folder, (url or os.environ.get("RAYSWEEP_DATA_URL") or RELEASE).rstrip("/"))
    _verify(folder)
    return folder


def _download(folder: Path, url: str) -> None:
    require_empty(folder)
    print(f"Downloading MultiLexNorm from {url}", file=sys.stderr)
    pooch.get_logger().setLevel("WARNING")
    # Named by its source, so that a second try goes on where this one stops but never mixes two mirrors.
    staging = folder.with_name(f".{folder.name}.{hashlib.sha256(url.encode()).hexdigest()[:8]}")
    with ThreadPoolExecutor(4) as pool:
        digests = list(pool.map(lambda name: _download_file(f"{url}/{name}", staging / name), _FILES))
    arrived = {name: digest for name, digest in zip(_FILES, digests, strict=True) if digest}
    (staging / MANIFEST).write_text(json.dumps({"format": 1, "url": url, "sha256": arrived}, indent=2))
    staging.replace(folder)


def _download_file(url: str, path: Path) -> str | None:
    """The digest of what arrived, or None for test gold that the release withholds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
        pooch.retrieve(url, known_hash=None, fname=path.name, path=path.parent, downloader=downloader)
    except requests.RequestException as error:
        if path.stem == "test" and error.response is not None and error.response.status_code == 404:
            return None
        raise RaysweepError(
            f"Could not download {url}: {error}\nTry again, or give a copy of the corpus with --data DIR."
        ) from None
    try:
        sentences = list(read_file(path))
        # A proxy's sign-in page arrives with status 200 too.
        if not sentences or path.read_bytes().lstrip().lower().startswith((b"<!doctype", b"<html")):
            raise RaysweepError("it is empty, or a web page.")
        if GoldCheck(DEFAULT_TASK, sentences).is_masked() and path.stem != "test":
            raise RaysweepError("it has no gold.")
    except RaysweepError as error:
        path.unlink()
        raise RaysweepError(f"What arrived from {url} is not a corpus file: {error}") from None
    return pooch.file_hash(str(path))


def _verify(folder: Path) -> None:
    remedy = f"Move {folder} away to download it again, or use it as it is with --data."
    try:
        digests = json.loads((folder / MANIFEST).read_bytes())["sha256"]
    except (ValueError, KeyError, TypeError):
        raise RaysweepError(f"{folder / MANIFEST} is damaged. {remedy}") from None
    for name, digest in digests.items():
        path = folder / name
        if not path.is_file() or pooch.file_hash(str(path)) != digest:
            raise RaysweepError(f"{path} is no longer the file that was downloaded. {remedy}")
