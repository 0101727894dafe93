"""`raysweep run`."""

import signal
import sys
import time
from enum import StrEnum
from typing import Annotated

import typer

from raysweep.cli.common import ColumnsOption, Data, Overrides, Space, TaskOption, parse_columns

app = typer.Typer()


class DeviceOption(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


@app.command()
def run(
    space: Space,
    data: Data = None,
    output: Annotated[
        str | None, typer.Option(metavar="DIR|URI", help="Where the sweep is kept.  [default: outputs/SPACE]")
    ] = None,
    overrides: Overrides = None,
    task: TaskOption = None,
    columns: ColumnsOption = None,
    address: Annotated[
        str | None, typer.Option(metavar="A", help="Join a Ray cluster: auto, or HOST:PORT of its head.")
    ] = None,
    trials_per_gpu: Annotated[
        int | None, typer.Option(metavar="N", help="Trials that share a GPU.  [default: chosen to fit]")
    ] = None,
    device: Annotated[
        DeviceOption, typer.Option(help="auto takes GPUs if torch can use any.")
    ] = DeviceOption.auto,
    checkpoint_seconds: Annotated[float, typer.Option(metavar="S", help="Time between checkpoints.")] = 60,
    wait: Annotated[float, typer.Option(metavar="S", help="How long to wait for a node that fits.")] = 600,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Log each trial under OUT/tune.")
    ] = False,
    callback: Annotated[
        list[str] | None, typer.Option(metavar="MODULE:NAME", help="A Ray Tune callback class; repeatable.")
    ] = None,
) -> None:
    """Train what is missing, then write the report. The same command resumes."""
    began = time.time() - time.process_time()  # Python's own start counts too
    from raysweep.study.planning import plan
    from raysweep.sweep import run_plan
    from raysweep.tuning.options import Options, load_callback
    from raysweep.tuning.signals import Interrupted

    try:
        options = Options(
            address=address,
            trials_per_gpu=trials_per_gpu,
            device=device.value,
            checkpoint_seconds=checkpoint_seconds,
            wait=wait,
            tensorboard=tensorboard,
            callbacks=[load_callback(name) for name in callback or ()],
        )
        planned = plan(space, data=data, overrides=overrides, task=task, columns=parse_columns(columns))
        run_plan(planned, output, options, began)
    except KeyboardInterrupt as interrupt:
        stop = interrupt if isinstance(interrupt, Interrupted) else Interrupted(signal.SIGINT)
        print(f"raysweep: stopped by {stop}. The same command goes on from here.", file=sys.stderr)
        raise typer.Exit(128 + stop.number) from None
