"""What a new plan changes in a sweep that has results."""

from raysweep.store.files import StoreError
from raysweep.store.store import Store
from raysweep.study.planning import Plan


def corpus_change(store: Store, plan: Plan) -> str | None:
    """Says so if the corpus is read differently from the last run's, and finished trials no longer count.

    Call it before `write_plan`.
    """
    try:
        earlier = store.read_plan()
    except StoreError:  # a new sweep, or a torn plan
        return None
    now = plan.corpus.languages
    kinds = {
        "now has": sorted(now.keys() - earlier.languages.keys()),
        "no longer has": sorted(earlier.languages.keys() - now.keys()),
        "has other words or splits in": [
            code
            for code in now
            if code in earlier.languages and earlier.languages[code].digest != now[code].digest
        ],
    }
    changes = [f"{kind} {', '.join(codes)}" for kind, codes in kinds.items() if codes]
    if earlier.task != plan.corpus.task.name:
        changes = [f"was read for the task {earlier.task}"]
    lost = changes and (earlier.ids & store.ids_in("results")) - {trial.id for trial in plan.trials}
    if not lost:
        return None
    return (
        f"The corpus is read differently from this sweep's last run: it {'; it '.join(changes)}. "
        f"So trial ids change, and the table and the report lose {len(lost):,} of the finished trials. "
        "Their results stay in the store, and return with the earlier corpus."
    )
