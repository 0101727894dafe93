"""Reads a search space from a file or a mapping, and applies `--set`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import ValidationError

from raysweep.errors import RaysweepError
from raysweep.paths import expand_home
from raysweep.study.parsing import MAX_CHARACTERS, parse
from raysweep.study.problems import describe, suggest, unknown_key
from raysweep.study.ranges import from_tune, is_range, is_tune_sampler
from raysweep.study.sections import SECTIONS
from raysweep.study.space import DEFAULT_ARM, RIVAL_KEYS, SearchSpace, split_names

SpaceSource = str | Path | Mapping[str, Any]
Overrides = Sequence[str] | Mapping[str, Any] | None

NAMED_CORPORA = ("demo", "multilexnorm")


class NamedSpace(NamedTuple):
    name: str
    space: SearchSpace
    left_out: tuple[str, ...]  # the arms that `--set arms` has dropped


def built_in_spaces() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # The wheel has them inside the package, a checkout beside it.
    folder = (
        package / "search_spaces"
        if (package / "search_spaces").is_dir()
        else package.parent / "search_spaces"
    )
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def read_space(source: SpaceSource, overrides: Overrides = None) -> NamedSpace:
    """A search space from a file, the name of a built-in one, or a mapping."""
    if isinstance(source, Mapping):
        name, where, document = "sweep", "the search space", _from_python(source)
    else:
        path = _locate(str(source))
        name, where, document = path.stem, str(source), _read_file(path)
    changes = _parse_overrides(overrides)
    where += " with --set" if changes else ""
    dropped: list[str] = []
    for key, value in changes:
        if key == "arms" or key.startswith("arms."):
            value = _prepare_arms(document, key, value, dropped)
        _set(document, key, value)
    if isinstance(document.get("data"), Path):
        document["data"] = str(document["data"].absolute())
    try:
        space = SearchSpace.model_validate(document)
    except ValidationError as error:
        raise RaysweepError(f"{where}: {describe(error)}") from None
    for unknown in space.unknown_keys():
        raise RaysweepError(f"{where}: {unknown_key(unknown)}")
    return NamedSpace(name, space, tuple(arm for arm in dropped if arm not in space.arms))


def _locate(source: str) -> Path:
    path = expand_home(source)
    if path.exists() and not path.is_dir():
        return path
    built_in = built_in_spaces()
    name = source.removesuffix(".yaml")
    if name in built_in:
        return built_in[name]
    raise RaysweepError(f"{source} is neither a file nor a built-in search space. {suggest(name, built_in)}")


def _read_file(path: Path) -> dict[str, Any]:
    """With the paths in it made independent of its folder."""
    with path.open("rb") as file:
        document = parse(file.read(MAX_CHARACTERS + 1), str(path))
    if not isinstance(document, dict):
        found = "is empty" if document is None else "is not a search space"
        raise RaysweepError(f"{path} {found}: it should hold `key: value` lines, such as `seeds: [0, 1, 2]`.")
    data = document.get("data")
    if data and isinstance(data, str) and data not in NAMED_CORPORA:
        folder = path.parent / expand_home(data)
        document["data"] = data.lower() if data.lower() in NAMED_CORPORA and not folder.exists() else folder
    arms = document.get("arms")
    for keys in [document, *(arms.values() if isinstance(arms, dict) else ())]:
        if isinstance(keys, dict) and isinstance(trainer := keys.get("trainer"), str) and ".py:" in trainer:
            keys["trainer"] = str(path.absolute().parent / expand_home(trainer))
    return document


def _from_python(value: Any, path: tuple[str, ...] = ()) -> Any:
    """A copy in the terms of a file: Tune's samplers become ranges, and its `grid_search` a list."""
    if len(path) > 50:
        raise RaysweepError(f"{path[0]} is nested too deeply to be part of a search space.")
    if is_tune_sampler(value):
        try:
            value = from_tune(value)
        except ValueError as error:
            raise RaysweepError(f"{'.'.join(path)}: {error}.") from None
    if isinstance(value, Mapping) and list(value) == ["grid_search"]:
        if re.match(r"(arms\.[^.]+\.)?(model|train)\.[^.]+\.", key := ".".join(path)):
            raise RaysweepError(
                f"{key}: a grid must be the whole value of a key directly under model or train."
            )
        value = value["grid_search"]
    if isinstance(value, Mapping):
        return {key: _from_python(item, (*path, str(key))) for key, item in value.items()}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [_from_python(item, (*path, str(place))) for place, item in enumerate(value)]
    return value


def _parse_overrides(overrides: Overrides) -> list[tuple[str, Any]]:
    if isinstance(overrides, Mapping):
        return list(_from_python(overrides).items())
    changes = []
    for override in [overrides] if isinstance(overrides, str) else overrides or ():
        key, equals, text = (part.strip() for part in override.partition("="))
        if not (key and equals and text):
            raise RaysweepError(f"--set {override}: write KEY=VALUE, such as --set train.max_steps=2000.")
        changes.append((key, text if key == "data" else parse(text, f"--set {override}")))
    return changes


def _prepare_arms(document: dict[str, Any], key: str, value: Any, dropped: list[str]) -> Any:
    """The value to set under `arms`. The arms that it drops are added to `dropped`."""
    declared = document.get("arms") or {}
    if not isinstance(declared, dict):
        return value
    arms = document["arms"] = declared or {DEFAULT_ARM: None}

    def known(name: object) -> str:
        if name in dropped and name not in arms:
            raise RaysweepError(
                f"--set {key}: an earlier --set has left the arm `{name}` out. "
                f"Name all the arms at once, as in --set arms={','.join(map(str, [*arms, name]))}."
            )
        if str(name) not in arms:
            raise RaysweepError(f"--set arms: there is no arm `{name}`. {suggest(str(name), map(str, arms))}")
        return str(name)

    if key.count(".") > 1:
        known(key.split(".")[1])  # a slip of the pen must not add an arm
    elif key == "arms":
        if isinstance(names := split_names(value), list):
            value = {name: arms[name] for name in map(known, names or [""])}
        dropped.extend(str(name) for name in declared if name not in (value or ()))
    return value


def _set(document: dict[str, Any], key: str, value: Any) -> None:
    *parents, last = key.split(".")
    section = document
    for parent in parents:
        child = section.get(parent) or {}
        if not isinstance(child, dict):
            raise RaysweepError(f"--set {key}: `{parent}` has no keys under it.")
        # A copy, since a YAML alias may share the mapping with another arm. One range replaces another.
        section[parent] = {} if is_range(child) else dict(child)
        section = section[parent]
    if parents == ["arms"] and isinstance(value, dict) and section.get(last):
        for name, setting in value.items():  # an arm that is there keeps its other keys
            _set(document, f"{key}.{name}", setting)
        return
    if not parents or (parents[0] == "arms" and len(parents) == 2):
        # `--set model={width: 64}` changes the width alone, as it does in an arm.
        if last in (*SECTIONS, "tune") and isinstance(value, dict) and isinstance(section.get(last), dict):
            value = section[last] | value
        for rival in RIVAL_KEYS.get(last, ()) if value else ():
            section.pop(rival, None)
    section[last] = value
