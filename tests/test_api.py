import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import raysweep

VERBS = [name for name in raysweep.__all__ if name.islower()]


def test_the_verbs_show_in_dir_and_their_types_ship():
    assert {"run", "plan", "analyze", "load_curves", "predict", "Normalizer"} <= set(dir(raysweep))
    assert (Path(raysweep.__file__).parent / "py.typed").exists()
    assert all(callable(getattr(raysweep, name)) for name in raysweep.__all__)


@pytest.mark.parametrize("verb", VERBS)
def test_a_verbs_arguments_are_explicit_and_typed(verb):
    signature = inspect.signature(getattr(raysweep, verb))
    assert signature.return_annotation is not signature.empty
    for parameter in signature.parameters.values():
        assert parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        assert parameter.annotation is not parameter.empty


def test_the_command_line_starts_without_the_heavy_libraries():
    code = "import sys, raysweep.cli; print(*{'torch', 'ray', 'pandas', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
