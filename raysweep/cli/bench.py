"""`raysweep bench`."""

import sys
from typing import Annotated

import typer

from raysweep.cli.common import AsJson, Data, print_json

app = typer.Typer()

Only = Annotated[list[str] | None, typer.Option(metavar="CASE", help="Time just this case; repeatable.")]
Seconds = Annotated[float, typer.Option(min=0.1, max=600, help="How long to time each case.")]


@app.command()
def bench(data: Data = None, only: Only = None, seconds: Seconds = 4, as_json: AsJson = False) -> None:
    """Time the engine beside plain PyTorch, on the first GPU or on one CPU core."""
    from raysweep.bench import cases

    timings: list[cases.Timing] = []
    for timing in cases.bench(data, only or (), seconds):
        for notice in timing.notices:
            print(f"{timing.case}: {notice}", file=sys.stderr)
        if not timings and not as_json:
            print(f"{timing.device}\n{'case':<62}{'ms a model-step':>16}{'speed-up':>10}")
        timings.append(timing)
        if not as_json:
            label, speed_up = cases.CASES[timing.case].label, timings[0].ms / timing.ms
            print(f"{timing.case:<23}{label:<39}{timing.ms:>16.4g}{speed_up:>9.1f}x", flush=True)
    if as_json:
        print_json(
            {
                "device": timings[0].device,
                "ms_per_model_step": {timing.case: timing.ms for timing in timings},
                "gflop_per_model_step": {timing.case: timing.gflop for timing in timings},
            }
        )
