"""What a word pair is and how it is scored. No other folder tests a task's name or assumes its metric."""

from raysweep.errors import RaysweepError
from raysweep.tasks.g2p import G2P
from raysweep.tasks.inflection import Inflection
from raysweep.tasks.normalization import Normalization
from raysweep.tasks.task import Pair, Task

DEFAULT_TASK = Normalization()
TASKS: dict[str, Task] = {task.name: task for task in (DEFAULT_TASK, G2P(), Inflection())}

__all__ = ["DEFAULT_TASK", "TASKS", "Pair", "Task", "get_task"]


def get_task(name: str) -> Task:
    if name not in TASKS:
        raise RaysweepError(f"There is no task {name!r}. Choose from {', '.join(TASKS)}.")
    return TASKS[name]
