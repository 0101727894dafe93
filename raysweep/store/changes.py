"""What a new plan changes in a sweep that has results."""

from collections.abc import Iterator

from raysweep.store.files import StoreError
from raysweep.store.records import PlannedTrial, PlanRecord
from raysweep.store.store import Store
from raysweep.study.building import sentence_digest
from raysweep.study.planning import Plan
from raysweep.study.trial import TRANSFORMER


def plan_changes(store: Store, plan: Plan) -> list[str]:
    """Notices of finished trials that leave the table, because the corpus is read differently from the last
    run's, a trainer was edited or an arm is gone. Call it before `write_plan`."""
    try:
        earlier = store.read_plan()
    except StoreError:  # a new sweep, or a torn plan
        return []
    lost = (earlier.design_ids & store.ids_in("results")) - {trial.id for trial in plan.trials}
    notices = []
    if lost and (changes := "; it ".join(_corpus_changes(earlier, plan))):
        notices.append(
            f"The corpus is read differently from this sweep's last run: it {changes}. "
            f"So trial ids change, and the table and the report lose {len(lost):,} of the finished trials. "
            "Their results stay in the store, and return with the earlier corpus."
        )
    elif edited := _with_another_trainer_source(earlier, plan, lost):
        notices.append(
            f"The trainer's source or settings have changed for {', '.join(edited)}, so finished trials are "
            "trained anew. Their results stay in the store, and return with the earlier source and settings."
        )
    known = {*plan.left_out, *(arm.named for arm in plan.arms)}  # the plan itself says what it left out
    gone = dict.fromkeys(
        design.named
        for arm, design in earlier.designs.items()
        if design.named not in known and any(trial.id in lost for trial in earlier.arms[arm])
    )
    if gone:
        notices.append(
            f"Of the last run's arms, this one lacks {', '.join(gone)}, and so do the table and the report. "
            "The results stay in the store, and return when you run with those arms again."
        )
    return notices


def _with_another_trainer_source(earlier: PlanRecord, plan: Plan, lost: set[str]) -> list[str]:
    """The arms in which a finished run of a user's trainer has a new id. Editing a comment is enough."""
    finished = {(arm, *run[1:]) for arm, runs in earlier.arms.items() for run in runs if run.id in lost}
    own = (entry for entry in plan.fixed if entry.trial.trainer_digest)
    return list(dict.fromkeys(arm for arm, trial in own if (arm, *PlannedTrial.of(trial)[1:]) in finished))


def _corpus_changes(earlier: PlanRecord, plan: Plan) -> Iterator[str]:
    if earlier.task != plan.corpus.task.name:
        yield f"was read for the task {earlier.task}"
        return
    then, now = earlier.languages, plan.corpus.languages
    both = [code for code in now if code in then]
    reworded = [code for code in both if then[code].digest != now[code].digest]
    kinds = {
        "now has": sorted(now.keys() - then.keys()),
        "no longer has": sorted(then.keys() - now.keys()),
        "has other words or splits in": reworded,
    }
    if any(design.trainer != TRANSFORMER for design in earlier.designs.values()):
        kinds["has other sentence breaks in"] = [
            code
            for code in both
            if code not in reworded and then[code].sentences != sentence_digest(now[code])
        ]
    yield from (f"{kind} {', '.join(codes)}" for kind, codes in kinds.items() if codes)
