"""YAML as a search space needs it: no guesses at types, and no document that swells."""

import math
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, ClassVar

import yaml

from raysweep.errors import RaysweepError

MAX_CHARACTERS = 1_000_000  # of a file, and of what its aliases expand to

# What an editor or a web page leaves in a file, and YAML does not take.
_STRAYS = {
    "\t": "Indent with spaces, not tabs",
    "\xa0": "Replace the no-break spaces (U+00A0)",
    "```": "Remove the Markdown fence (```)",
}
_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"
_INTEGER = r"(0|[1-9][0-9]*(_[0-9]{3})*)"


class Unquoted(str):
    """A scalar that stood without quotes, and so may mean a number or a switch."""

    def typed(self) -> bool | int | float | str:
        """As JSON types it, with the other usual spellings of numbers. `no` and `007` stay text."""
        if self.lower() in ("true", "false"):
            return self.lower() == "true"
        if re.fullmatch(rf"[-+]?{_INTEGER}", self):
            return int(self)
        if re.fullmatch(rf"[-+]?({_INTEGER}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?", self):
            return float(self)
        return str(self)


class _YamlLoader(yaml.SafeLoader):
    """Leaves scalars as text, for the schema to convert. YAML's own guesses turn Norwegian's `no` into
    false, `010` into 8 and `3e-4` into a string."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag in (_NULL, _MERGE)]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        self._sizes: dict[yaml.Node, float] = {}

    def compose_scalar_node(self, anchor: Any) -> yaml.ScalarNode:
        node = super().compose_scalar_node(anchor)
        self._sizes[node] = len(node.value)
        return node

    def compose_sequence_node(self, anchor: Any) -> yaml.SequenceNode:
        node = super().compose_sequence_node(anchor)
        self._measure(node, node.value)
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        self._measure(node, (child for pair in node.value for child in pair))
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise _refusal(f"the key `{key.value}` is given twice", key)
            seen.add(str(key.value))
        for (_, before), (key, value) in pairwise(node.value):
            # YAML reads {max_steps: 10,000} as 10 and a key 000, which a user's trainer would be handed.
            if value.tag == _NULL and re.fullmatch(r"\d+,\d+", number := f"{before.value},{key.value}"):
                raise _refusal(f"the comma splits {number} in two. Write numbers as in 10000 and 0.1", key)
        return node

    def construct_scalar(self, node: Any) -> Any:
        text = super().construct_scalar(node)
        if node.style:
            return text
        if "\xa0" in text:
            raise _refusal(f"cannot read {text!r}", node)
        if re.fullmatch(r"[1-9]\d{0,2}\.000", text):
            raise _refusal(
                f"{text} could be {text[:-4]} or {text.replace('.', '')}: write one of those", node
            )
        return Unquoted(text)

    def _measure(self, node: yaml.Node, children: Iterable[yaml.Node]) -> None:
        # A child with no size yet is an alias of a node that holds it.
        self._sizes[node] = sum(1 + self._sizes.get(child, math.inf) for child in children)
        if self._sizes[node] > MAX_CHARACTERS:
            raise _refusal(f"with its aliases written out, this is over {MAX_CHARACTERS:,} characters", node)


def _refusal(problem: str, node: yaml.Node) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(None, None, problem, node.start_mark)


def parse(text: str | bytes, where: str) -> Any:
    """`text` is a file's bytes, or the value of a `--set`."""
    if len(text) > MAX_CHARACTERS:
        raise RaysweepError(f"{where} is not a search space, which has at most {MAX_CHARACTERS:,} bytes.")
    try:
        return yaml.load(text, _YamlLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = f", line {mark.line + 1}" if mark and isinstance(text, bytes) else ""
        source = (mark and mark.buffer) or ""
        hint = "".join(f" {advice}." for stray, advice in _STRAYS.items() if stray in source)
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise RaysweepError(f"{where}{line}: {problem}.{hint}") from None
    except yaml.YAMLError as error:
        raise RaysweepError(f"{where} is not UTF-8 text: {str(error).splitlines()[0]}.") from None
    except (ValueError, KeyError, AttributeError) as error:  # from an explicit tag, such as !!int
        raise RaysweepError(f"{where}: a value does not fit its tag: {error}.") from None
    except RecursionError:
        raise RaysweepError(f"{where} is nested too deeply to be a search space.") from None
