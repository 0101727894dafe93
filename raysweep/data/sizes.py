"""Chooses among training sets of several sizes, such as `ang_small.train` and `ang_large.train`."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from raysweep.data.codes import SIZES, find_code, without_size
from raysweep.data.folders import SplitFiles, root_language
from raysweep.errors import RaysweepError


class ChosenSizes(NamedTuple):
    kept: list[SplitFiles]
    competing: dict[str, list[str]]  # the sizes of each language for which the user has yet to choose
    passed_over: list[Path]  # left out though nobody chose


def choose_sizes(found: list[SplitFiles], languages: Sequence[str], root: Path) -> ChosenSizes:
    """`languages` chooses by a name such as `ang_small`. Else a language gets its only or its unsized set."""
    unnamed = root_language(root)
    on_offer: dict[str, set[str | None]] = defaultdict(set)
    for files in found:
        if files.split == "train":
            on_offer[files.language or unnamed].add(files.size)
    asked = _asked_for(languages, on_offer, root)
    only = {code: next(iter(sizes)) for code, sizes in on_offer.items() if len(sizes) == 1}
    competing = {
        code: [size for size in SIZES.split("|") if size in sizes]
        for code, sizes in on_offer.items()
        if code not in only and code not in asked and None not in sizes
    }
    choice = ChosenSizes([], competing, [])
    for files in found:
        code = files.language or unnamed
        if files.size == asked.get(code, only.get(code)) or (files.size is None and files.split != "train"):
            choice.kept.append(files)
        elif code not in asked and code not in competing:
            choice.passed_over.extend(files.paths)
    return choice


def _asked_for(languages: Sequence[str], on_offer: dict[str, set[str | None]], root: Path) -> dict[str, str]:
    asked: dict[str, str] = {}
    for name in languages:
        stem, size = without_size(name)
        if size and name not in on_offer and (code := find_code(stem, on_offer)):
            if size not in on_offer[code]:
                raise RaysweepError(f"{root} has no {size} training set for {code}.")
            if asked.setdefault(code, size) != size:
                raise RaysweepError(f"`languages` names two training sets of {code}. Run a sweep for each.")
    return asked
