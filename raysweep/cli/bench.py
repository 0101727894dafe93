"""`raysweep bench`."""

import sys
from typing import Annotated

import typer

from raysweep.cli.common import (
    AsJson,
    ColumnsOption,
    Data,
    TaskOption,
    parse_columns,
    print_json,
)

app = typer.Typer()

Only = Annotated[list[str] | None, typer.Option(metavar="CASE", help="Time just this case; repeatable.")]
Seconds = Annotated[float, typer.Option(min=0.1, max=600, help="How long to time each case.")]


@app.command()
def bench(
    data: Data = None,
    task: TaskOption = None,
    columns: ColumnsOption = None,
    only: Only = None,
    seconds: Seconds = 4,
    as_json: AsJson = False,
) -> None:
    """Time the engine beside plain PyTorch, on the first GPU or on the CPU."""
    from raysweep.bench import cases
    from raysweep.data.loading import load_corpus
    from raysweep.errors import RaysweepError
    from raysweep.notices import print_notices
    from raysweep.tasks import DEFAULT_TASK

    corpus = None
    if data:
        corpus = load_corpus(data, task=task or DEFAULT_TASK.name, columns=parse_columns(columns))
        print_notices(corpus.notices)
    elif task or columns:
        raise RaysweepError("--task and --columns say how to read --data. Give that too.")

    timings: list[cases.Measurement] = []
    for timing in cases.bench(corpus, only or (), seconds):
        for notice in timing.notices:
            print(f"{timing.case}: {notice}", file=sys.stderr)
        if not timings and not as_json:
            print(f"{timing.device}\n{'case':<62}{'ms a model-step':>16}{'speed-up':>10}")
        timings.append(timing)
        if not as_json:
            case = cases.CASES[timing.case]
            first = next(one for one in timings if cases.CASES[one.case].avx2_only == case.avx2_only)
            label, speed_up = case.label, first.ms / timing.ms
            print(f"{timing.case:<23}{label:<39}{timing.ms:>16.4g}{speed_up:>9.1f}x", flush=True)
    if as_json:
        print_json(
            {
                "device": timings[0].device,
                "ms_per_model_step": {timing.case: timing.ms for timing in timings},
                "gflop_per_model_step": {timing.case: timing.gflop for timing in timings},
            }
        )
