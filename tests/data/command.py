"""Runs the `raysweep` command in this process."""

import json

from typer.testing import CliRunner

from raysweep.cli import app


def raysweep(*arguments, stdin=None):
    """Its standard output. A refusal arrives as the RaysweepError that `main` would print."""
    result = CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout_bytes.decode()


def raysweep_json(*arguments):
    return json.loads(raysweep(*arguments, "--json"))
