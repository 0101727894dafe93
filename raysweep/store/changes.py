"""What a new plan changes in a sweep that has results."""

from collections.abc import Iterable, Iterator

from raysweep.store.files import StoreError
from raysweep.store.records import DesignRecord, PlanRecord
from raysweep.store.store import Store
from raysweep.study.building import sentence_digest
from raysweep.study.planning import Plan
from raysweep.study.trial import TRANSFORMER


def plan_changes(store: Store, plan: Plan) -> list[str]:
    """Notices of finished trials that leave the table, and why. Call it before `write_plan`."""
    try:
        earlier = store.read_plan()
    except StoreError:  # a new sweep, or a torn plan
        return []
    lost = (earlier.design_ids & store.ids_in("results")) - {trial.id for trial in plan.trials}
    designs = [
        earlier.designs[arm] for arm, runs in earlier.arms.items() if any(run.id in lost for run in runs)
    ]
    tuned = {arm.named: bool(arm.ranges) for arm in plan.arms}
    notices = []
    if lost and (changes := "; it ".join(_corpus_changes(earlier, plan))):
        notices.append(
            f"The corpus is read differently from this sweep's last run: it {changes}. "
            f"So trial ids change, and the table and the report lose {len(lost):,} of the finished trials. "
            "Their results stay in the store, and return with the earlier corpus."
        )
    # A search has yet to name its trials.
    elif changed := _names(d for d in designs if d.named in tuned and not (d.ranges and tuned[d.named])):
        notices.append(
            f"The design, settings or trainer's source have changed in arm {changed}, so finished trials "
            "leave the table and the report. They stay in the store, and return if you change back."
        )
    # The plan itself says what it left out.
    if gone := _names(d for d in designs if d.named not in tuned and d.named not in plan.left_out):
        notices.append(
            f"Of the last run's arms, this one lacks {gone}, and so do the table and the report. "
            "The results stay in the store, and return when you run with those arms again."
        )
    return notices


def _names(designs: Iterable[DesignRecord]) -> str:
    return ", ".join(dict.fromkeys(design.named for design in designs))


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
