"""How far a sweep has come, from the store alone."""

from dataclasses import dataclass

from raysweep.store.lock import SILENCE_SECONDS, Lease, read_lease
from raysweep.store.records import Failure
from raysweep.store.store import Store


@dataclass(frozen=True)
class Status:
    name: str
    planned: int  # distinct trials, with those that a search has yet to name
    done: int
    failures: list[Failure]
    checkpointed: int  # unfinished trials that can go on from a checkpoint
    arms: dict[str, dict[str, int]]  # planned, done and failed
    earlier_results: int  # kept from plans with other settings or data
    driver: Lease | None  # the run in progress


def read_status(store: Store) -> Status:
    plan = store.read_plan()
    planned = plan.ids
    stored = store.ids_in("results")
    # A bucket stores an object whole or not at all, and reading each would take two requests a trial.
    done = stored & planned if store.folder is None else store.finished(planned)
    failures = {trial_id: failure for trial_id, failure in store.failures().items() if trial_id in planned}
    arms = {}
    for arm in plan.arms:
        ids = plan.ids_of(arm)
        arms[arm] = {
            "planned": len(ids) + plan.designs[arm].undecided,
            "done": len(ids & done),
            "failed": len(ids & failures.keys()),
        }
    lease = read_lease(store.files)
    running = lease and not lease.abandoned and lease.age < 2 * SILENCE_SECONDS
    return Status(
        name=plan.name,
        planned=plan.planned,
        done=len(done),
        failures=list(failures.values()),
        checkpointed=len(store.ids_in("checkpoints") & planned - done),
        arms=arms,
        earlier_results=len(stored - planned),
        driver=lease if running else None,
    )
