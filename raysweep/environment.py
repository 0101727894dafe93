"""Environment variables for a while: many settings of Ray and of the math libraries have no other form."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    with ExitStack() as stack:
        for name, value in variables.items():
            if name in os.environ:
                stack.callback(os.environ.update, {name: os.environ[name]})
            else:
                stack.callback(os.environ.pop, name, None)
            os.environ[name] = value
        yield
