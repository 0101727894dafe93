"""`raysweep doctor`."""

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
from raysweep.notices import print_notices

app = typer.Typer()

Output = Annotated[str | None, typer.Option(metavar="DIR|URI", help="Where a sweep would be stored.")]


@app.command()
def doctor(
    output: Output = None,
    data: Data = None,
    task: TaskOption = None,
    columns: ColumnsOption = None,
    as_json: AsJson = False,
) -> None:
    """Check the GPUs, the kernels, the compiler, storage and data. Exits 1 if there is a problem."""
    from raysweep.doctor import examine
    from raysweep.tasks import DEFAULT_TASK

    findings = []
    for finding in examine(output, data, task or DEFAULT_TASK.name, parse_columns(columns)):
        findings.append(finding)
        print_notices(finding.notices)
        if not as_json:
            remedy = f"\n{'':18}{finding.remedy}" if finding.remedy else ""
            print(f"{finding.state:<8}{finding.check:<10}{finding.detail}{remedy}", flush=True)
    healthy = all(finding.state != "problem" for finding in findings)
    if as_json:
        print_json({"ok": healthy, "checks": [vars(finding) for finding in findings]})
    raise typer.Exit(0 if healthy else 1)
