"""`raysweep run` as users run it, with the real engine."""

import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from raysweep.store import Store
from tests.tuning.processes import TINY, Command, marked, stored_bytes, titled, write_space

ONE_CORE = {"SLURM_CPUS_PER_TASK": "1"}
ALL_STEPS = 4 * TINY["train"]["max_steps"]


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    return write_space(tmp_path_factory.mktemp("space"), TINY)


@pytest.fixture(scope="module")
def undisturbed(space, tmp_path_factory):
    with Command(space, tmp_path_factory.mktemp("undisturbed"), "--device", "cpu") as command:
        command.await_(lambda: "has reported steps" in command.log())
        processes = marked(command.mark)
        command.sockets = [socket for process in processes for socket in process.net_connections()]
        command.trial_libraries = {
            part.path for process in titled(processes, "ray::TrialActor") for part in process.memory_maps()
        }
        assert command.finish() == 0, command.stderr
    return command


def model_steps(text):
    return int(re.findall(r"([\d,]+) model-steps", text)[-1].replace(",", ""))


def test_a_run_ends_with_results_a_frontier_and_a_report(undisturbed):
    assert len(stored_bytes(undisturbed.output)) == 4
    assert model_steps(undisturbed.stderr) == ALL_STEPS
    assert "ERR" in undisturbed.stdout
    assert (undisturbed.output / "results.parquet").exists()
    assert (undisturbed.output / "report" / "report.html").exists()
    assert not Store(undisturbed.output).ids_in("checkpoints")


def test_piped_output_is_plain_lines_of_our_own(undisturbed):
    first, forecast, *progress, last = undisturbed.stderr.splitlines()
    assert first.endswith("4 trials, 0 done, 4 to run.")
    assert re.match(r"Running on \d CPU cores?, no GPU: about \d:\d\d:\d\d", forecast)
    assert all(
        re.fullmatch(r"\[[\d:]+\] \d/4 trials, \d running( \(step.*\))?(, ETA [\d:]+)?", line)
        for line in progress
    )
    assert last.startswith("Time: ")
    assert "\x1b" not in undisturbed.stdout


def test_the_log_shows_each_phase_of_the_start(undisturbed):
    phases = (
        "has planned",
        "Ray is up",
        "imported torch",
        "ready for trials",
        "has reported steps",
        "Time: ",
    )
    assert re.search(".*".join(phases), undisturbed.log(), re.DOTALL)


def test_every_socket_of_a_local_run_is_on_loopback(undisturbed):
    ends = {end.ip for socket in undisturbed.sockets for end in (socket.laddr, socket.raddr) if end}
    assert any(socket.status == psutil.CONN_LISTEN for socket in undisturbed.sockets)
    assert ends <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_trial_actors_do_not_load_torch(undisturbed):
    assert any("_raylet" in path for path in undisturbed.trial_libraries)
    assert not any("libtorch" in path for path in undisturbed.trial_libraries)


def test_a_finished_sweep_needs_neither_ray_nor_a_new_report(space, undisturbed):
    page = undisturbed.output / "report" / "report.html"
    written = page.stat().st_mtime_ns
    with Command(space, undisturbed.output, env={"PYTHONPROFILEIMPORTTIME": "1"}) as again:
        assert again.finish() == 0
    assert "4 done, 0 to run" in again.stderr
    assert not re.search(r"\| +(ray|torch)$", again.stderr, re.MULTILINE)
    assert again.stdout == undisturbed.stdout
    assert page.stat().st_mtime_ns == written

    figure = next(page.parent.glob("figures/*.png"))
    figure.unlink()
    with Command(space, undisturbed.output) as again:
        assert again.finish() == 0
    assert figure.exists()


def test_a_run_first_says_what_it_leaves_out_and_what_it_reads_anew(tmp_path):
    corpus = tmp_path / "corpus" / "en"
    corpus.mkdir(parents=True)
    for name in ("train.norm", "dev.norm", "test.norm", "notes.docx"):
        (corpus / name).write_text("u\tyou\nok\tok\n\n" * 20)
    arms = {"a": {}, "b": {"budget": 9}}
    space = write_space(
        tmp_path, {"data": str(corpus.parent), "trainer": "lookup", "seeds": [0], "arms": arms}
    )
    with Command(space, tmp_path / "sweep") as command:
        assert command.finish() == 0, command.stderr
    (corpus / "train.norm").write_text("r\tare\nok\tok\n\n" * 20)
    with Command(space, tmp_path / "sweep", "--set", "arms=a", "--task", "normalization") as command:
        assert command.finish() == 0, command.stderr
    notes = command.stderr.partition("1 trials, 0 done")[0]
    assert "notes.docx" in notes and "leaves out b" in notes and "differently" in notes


def test_results_are_bit_identical_after_ctrl_c_sigterm_sigkill_and_a_move(space, undisturbed, tmp_path):
    output, store = tmp_path / "sweep", Store(tmp_path / "sweep")

    def checkpoints():
        return {trial: store.read_checkpoint(trial) for trial in store.ids_in("checkpoints")}

    def run_until_training(run):
        command = Command(space, output, env=ONE_CORE)
        command.await_(lambda: command.log().count("has reported steps") == run)
        return command

    with run_until_training(1) as command:
        with Command(space, output) as second:
            assert second.finish() == 1
        assert "already running" in second.stderr
        command.await_(lambda: True)
        os.killpg(command.process.pid, signal.SIGINT)  # as a terminal does
        assert command.finish() == 130
    assert command.stderr.endswith("stopped by SIGINT. The same command goes on from here.\n")
    after_ctrl_c = checkpoints(), store.finished()
    assert any(after_ctrl_c)

    with run_until_training(2) as command:
        for process in marked(command.mark):  # as SLURM does
            process.terminate()
        assert command.finish() == 143
    assert "Traceback" not in command.stderr
    assert "is lost" not in command.log()
    assert (checkpoints(), store.finished()) != after_ctrl_c

    with Command(space, output, "--checkpoint-seconds", "0.1", env=ONE_CORE) as command:
        before = store.ids_in("checkpoints")
        command.await_(lambda: store.ids_in("checkpoints") - before)  # of a trial that is far from its end
        command.process.kill()
        assert command.finish() == -signal.SIGKILL
    assert store.ids_in("checkpoints") - store.finished()
    unfinished = 4 - len(store.finished())

    moved = output.rename(tmp_path / "moved")
    with Command(space, moved) as command:
        assert command.finish() == 0, command.stderr
    assert model_steps(command.stderr) < unfinished * TINY["train"]["max_steps"]
    assert stored_bytes(moved) == stored_bytes(undisturbed.output)


def test_a_terminal_gets_one_live_bar(space, tmp_path):
    screen, terminal = pty.openpty()
    settings = {"stdout": terminal, "stderr": terminal, "env": {"TERM": "xterm", "COLUMNS": "100"}}
    shown = b""
    with Command(space, tmp_path / "sweep", "--set", "train.max_steps=20", **settings) as command:
        os.close(terminal)
        with suppress(OSError):  # the other end has closed
            while part := os.read(screen, 65536):
                shown += part
        assert command.finish() == 0
    os.close(screen)
    assert re.search(r"━.*\d/4 trials", shown.decode())
    assert not re.search(r"\[\d:\d\d:\d\d\] ", shown.decode())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--trials-per-gpu", "0"], "Trials per GPU must be 1 to"),
        (["--checkpoint-seconds", "nan"], "must be above 0"),
        (["--address", "ray://127.0.0.1:10001"], "auto or HOST:PORT"),
        (["--address", "local"], "auto or HOST:PORT"),
        (["--callback", "nowhere:Thing"], "Cannot make the callback nowhere:Thing"),
        (["--callback", "collections:Counter"], "is not a ray.tune.Callback"),
        (["--device", "cuda"], "no usable GPU"),
    ],
)
def test_bad_options_get_one_line(space, tmp_path, arguments, message):
    with Command(space, tmp_path / "sweep", *arguments) as command:
        assert command.finish() == 1
    assert message in command.stderr.splitlines()[-1]
    assert "Traceback" not in command.stderr


def test_help_imports_nothing_heavy():
    shown = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "raysweep", "--help"], capture_output=True, text=True
    )
    imported = set(re.findall(r"\| +(\w+)$", shown.stderr, re.MULTILINE))
    assert "run" in shown.stdout and "typer" in imported
    assert not imported & {"numpy", "pandas", "pydantic", "pyarrow", "ray", "rich", "torch"}
