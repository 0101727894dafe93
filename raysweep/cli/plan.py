"""`raysweep plan` and `raysweep status`."""

import typer

from raysweep.cli.common import (
    AsJson,
    ColumnsOption,
    Data,
    Overrides,
    Space,
    Sweep,
    TaskOption,
    parse_columns,
    print_json,
)
from raysweep.notices import print_notices, printable

app = typer.Typer()

_CAUSES_SHOWN = 10


@app.command()
def plan(
    space: Space,
    data: Data = None,
    task: TaskOption = None,
    columns: ColumnsOption = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Show a search space's trials, coverage, time and disk use. Trains nothing."""
    from raysweep.cli import forecast
    from raysweep.study import planning

    planned = planning.plan(space, data=data, task=task, columns=parse_columns(columns), overrides=overrides)
    print_notices(planned.notices)
    if as_json:
        print_json(forecast.as_record(planned))
    else:
        forecast.show(planned)


@app.command()
def status(out: Sweep, as_json: AsJson = False) -> None:
    """Show how far a sweep has come, and why trials failed."""
    from raysweep.store import Store
    from raysweep.store.status import read_status

    found = read_status(Store(out))
    failures = [
        {
            "id": failure.trial.id,
            "subset": failure.trial.subset,
            "seed": failure.trial.seed,
            "arm": failure.arm,
            "sample": failure.sample,
            "cause": failure.cause,
            "attempts": failure.attempts,
        }
        for failure in found.failures
    ]
    if as_json:
        driver = found.driver and {"host": found.driver.host, "pid": found.driver.pid}
        print_json(vars(found) | {"failed": len(failures), "failures": failures, "driver": driver})
        return

    print(
        f"{printable(found.name)}: {found.done:,} of {found.planned:,} trials done, {len(failures):,} failed"
    )
    if len(found.arms) > 1:
        width = max(map(len, found.arms))
        for arm, counts in found.arms.items():
            failed = f", {counts['failed']:,} failed" if counts["failed"] else ""
            print(f"  {printable(arm):<{width}}  {counts['done']:,} of {counts['planned']:,}{failed}")
    for failure in found.failures[:_CAUSES_SHOWN]:
        print(printable(f"Failed: {failure}: {failure.cause}"))
    if len(failures) > _CAUSES_SHOWN:
        print(f"{len(failures) - _CAUSES_SHOWN:,} more failures are listed by --json.")
    if found.earlier_results:
        print(f"Results kept from earlier plans: {found.earlier_results:,}")
    if found.driver:
        print(f"Running: process {found.driver.pid} on {found.driver.host}")
    elif found.done < found.planned:
        left = found.planned - found.done
        resumable = f", {found.checkpointed:,} of them from a checkpoint" if found.checkpointed else ""
        print(f"Not running. The same `raysweep run` trains the other {left:,}{resumable}.")
