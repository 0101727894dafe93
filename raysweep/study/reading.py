"""Reads a search space from YAML, and applies `--set`."""

import copy
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import yaml
from pydantic import ValidationError

from raysweep.errors import RaysweepError
from raysweep.study.problems import describe, suggest
from raysweep.study.space import DEFAULT_ARM, SearchSpace, split_names

Source = str | Path | Mapping[str, Any]
Overrides = Sequence[str] | Mapping[str, Any] | None

NAMED_CORPORA = ("demo", "multilexnorm")
# What an editor or a web page leaves in place of a space. YAML takes neither for one.
_FALSE_SPACES = {"\t": "Indent with spaces, not tabs", "\xa0": "Replace the no-break spaces (U+00A0)"}
_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text, for the schema to convert. YAML's own guesses turn Norwegian's `no` into
    false, `010` into 8 and `3e-4` into a string."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag in (_NULL, _MERGE)]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    None, None, f"the key `{key.value}` is given twice", key.start_mark
                )
            seen.add(str(key.value))
        return node

    def construct_scalar(self, node: Any) -> Any:
        text = super().construct_scalar(node)
        if "\xa0" in text and not node.style:
            raise yaml.MarkedYAMLError(None, None, f"cannot read {text!r}", node.start_mark)
        if re.fullmatch(r"[1-9]\d{0,2}\.000", text):
            problem = f"{text} could be {text[:-4]} or {text.replace('.', '')}: write one of those"
            raise yaml.MarkedYAMLError(None, None, problem, node.start_mark)
        return text


def built_in_spaces() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # The wheel has them inside the package, a checkout beside it.
    folder = (
        package / "search_spaces"
        if (package / "search_spaces").is_dir()
        else package.parent / "search_spaces"
    )
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def read_space(source: Source, overrides: Overrides = None) -> tuple[str, SearchSpace]:
    """A search space and its name, from a file, the name of a built-in one, or a mapping."""
    if isinstance(source, Mapping):
        name, where, document = "sweep", "the search space", copy.deepcopy(dict(source))
    else:
        path = _locate(str(source))
        name, where, document = path.stem, str(source), _read_file(path)
    changes = _parse_overrides(overrides)
    for key, value in changes:
        _set(document, key, value)
    if isinstance(document.get("data"), Path):
        document["data"] = str(document["data"].absolute())
    try:
        return name, SearchSpace.model_validate(document)
    except ValidationError as error:
        raise RaysweepError(f"{where}{' with --set' if changes else ''}: {describe(error)}") from None


def _locate(source: str) -> Path:
    path = Path(source).expanduser()
    if path.exists() and not path.is_dir():
        return path
    built_in = built_in_spaces()
    name = source.removesuffix(".yaml")
    if name in built_in:
        return built_in[name]
    raise RaysweepError(f"{source} is neither a file nor a built-in search space. {suggest(name, built_in)}")


def _read_file(path: Path) -> dict[str, Any]:
    document = _parse(path.read_bytes(), str(path))
    if not isinstance(document, dict):
        found = "is empty" if document is None else "is not a search space"
        raise RaysweepError(f"{path} {found}: it should hold `key: value` lines, such as `seeds: [0, 1, 2]`.")
    data = document.get("data")
    if data and isinstance(data, str) and data not in NAMED_CORPORA:
        folder = path.parent / Path(data).expanduser()
        document["data"] = data.lower() if data.lower() in NAMED_CORPORA and not folder.exists() else folder
    return document


def _parse(text: str | bytes, where: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = f", line {mark.line + 1}" if mark and isinstance(text, bytes) else ""
        source = (mark and mark.buffer) or ""
        hint = "".join(f" {advice}." for space, advice in _FALSE_SPACES.items() if space in source)
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise RaysweepError(f"{where}{line}: {problem}.{hint}") from None
    except yaml.YAMLError as error:
        raise RaysweepError(f"{where} is not UTF-8 text: {str(error).splitlines()[0]}.") from None
    except (ValueError, KeyError) as error:  # from an explicit tag, such as !!int
        raise RaysweepError(f"{where}: a value does not fit its tag: {error}.") from None
    except RecursionError:
        raise RaysweepError(f"{where} is nested too deeply to be a search space.") from None


def _parse_overrides(overrides: Overrides) -> list[tuple[str, Any]]:
    if isinstance(overrides, Mapping):
        return list(copy.deepcopy(dict(overrides)).items())
    changes = []
    for override in [overrides] if isinstance(overrides, str) else overrides or ():
        key, equals, text = (part.strip() for part in override.partition("="))
        if not (key and equals and text):
            raise RaysweepError(f"--set {override}: write KEY=VALUE, such as --set train.max_steps=2000.")
        changes.append((key, text if key == "data" else _parse(text, f"--set {override}")))
    return changes


def _set(document: dict[str, Any], key: str, value: Any) -> None:
    arms = document.get("arms") or {DEFAULT_ARM: None}
    *parents, last = key.split(".")
    if isinstance(arms, dict):
        if key == "arms" and isinstance(value, str | list | tuple):
            value = {name: arms[name] for name in _known_arms(split_names(value), arms)}
        elif len(parents) > 1 and parents[0] == "arms":
            _known_arms([parents[1]], arms)  # a slip of the pen must not add an arm
    section = document
    for parent in parents:
        child = section.get(parent) or {}
        if not isinstance(child, dict):
            raise RaysweepError(f"--set {key}: `{parent}` has no keys under it.")
        # A copy, since a YAML alias may share the mapping with another arm.
        section[parent] = dict(child)
        section = section[parent]
    # `--set model={width: 64}` changes the width alone, as it does in an arm.
    if last in ("model", "train") and isinstance(value, dict) and isinstance(section.get(last), dict):
        value = section[last] | value
    section[last] = value


def _known_arms(names: Any, arms: dict[str, Any]) -> list[str]:
    for name in map(str, names or [""]):
        if name not in arms:
            raise RaysweepError(f"--set arms: there is no arm `{name}`. {suggest(name, map(str, arms))}")
    return list(names)
