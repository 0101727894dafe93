"""The model card of an exported model."""

import re
from statistics import fmean
from typing import Literal

from raysweep.model.saved import SavedModel, Scores
from raysweep.tasks import get_task

_CARD = """\
# A model for {task}: {languages}

A Transformer that spells one word at a time, trained with raysweep on {subset}.
This is trial {trial_id}, {choice}, at its best step ({best_step:,}).
{synthetic}
## Scores

{test}

{dev}

Dev chose the weights, so test is the score to report.
{usage}
- The network runs in fp32. {precision}
- The weights can reproduce their training data, so mind that corpus's licence.

## Settings

| Setting | Value |
|---|---|
{settings}
"""
_GUARDED = """
ERR is (accuracy - LAI) / (1 - LAI), where LAI is the accuracy of leaving every word as it is; case counts.
A split with no changed word has none.

- **Guarded** is what `normalize` gives: the table's answer, unless a gate expects another to be right.
  Its dev score is cross-validated: no word was judged by a gate that had been fitted on it.
- **Network** is what `normalize --model-only` gives, and what the trial scored.
- **Table** gives each word its most frequent replacement in its language's whole training split.
- **Broken** is the share of right words that the guarded model changes: of all of them,
  and of those that the table lacks.

## Use

    raysweep normalize THIS_FOLDER input.txt{option}

or `raysweep.Normalizer("THIS_FOLDER"{argument}).text("...")` in Python.

## Limits

- **`guard.json` holds words of the corpus**: every training word, with any names, mentions and addresses,
  and some of their neighbours. Share it only as you may share the corpus.
- The network reads no word of more than {max_symbols} characters, or with a character that it never met."""
_UNGUARDED = """
## Use

    raysweep predict THIS_FOLDER input.tsv{option}

## Limits

- An item of more than {max_symbols} symbols, or with one outside the vocabulary, gets an empty answer."""
_IN_FP32 = "So did the scoring above."
_IN_BF16 = "Its scores above were computed in bf16, so a few words can differ."


def model_card(saved: SavedModel, choice: str, *, synthetic: bool) -> str:
    trial, task = saved.trial, get_task(saved.trial.task)
    settings = {
        **trial.model.model_dump(),
        **trial.train.model_dump(),
        **trial.model_dump(include={"seed", "repeat", "budget"}),
        **saved.provenance,
    }
    usage = (_GUARDED if saved.guard_sha256 else _UNGUARDED).format(
        option="" if saved.language else " --language L",
        argument="" if saved.language else ', language="L"',
        max_symbols=task.max_symbols,
    )
    return _CARD.format(
        task=task.name,
        languages=_escape(saved.language or f"{trial.k} languages"),
        subset=_escape(", ".join(trial.subset)),
        trial_id=saved.trial_id,
        choice=choice,
        best_step=saved.best_step,
        synthetic="\nThe corpus is synthetic: this model knows no real language.\n" if synthetic else "",
        dev=_markdown(score_rows(saved, "dev")),
        test=_markdown(score_rows(saved, "test")),
        usage=usage,
        precision=_IN_BF16 if saved.provenance.get("step") == "fused bfloat16" else _IN_FP32,
        settings="\n".join(
            f"| {_escape(name)} | {_escape(str(value))} |"
            for name, value in settings.items()
            if value is not None
        ),
    )


def score_rows(saved: SavedModel, split: Literal["dev", "test"]) -> list[list[str]]:
    """A header, a row for each language, and their mean."""
    figures = {}
    for code, own in saved.languages.items():
        source = f"{own.test_source}{', sampled' if saved.trial.test_sample else ''}"
        figures[f"{code} dev" if split == "dev" else f"{code} test ({source})"] = _figures(
            saved, getattr(own, split)
        )
    names = list(next(iter(figures.values())))
    if len(figures) > 1:
        columns = {
            name: [value for own in figures.values() if (value := own[name]) is not None] for name in names
        }
        figures["mean"] = {name: fmean(values) if values else None for name, values in columns.items()}
    return [["Split", *names], *([label, *map(_cell, own, own.values())] for label, own in figures.items())]


def _figures(saved: SavedModel, scores: Scores) -> dict[str, float | None]:
    metric = saved.trial.metric
    figures: dict[str, float | None] = {"Tokens": scores.model.tokens}
    if not (scores.guarded and scores.lookup and scores.guarded_errors):
        return figures | {metric.label: metric.of(scores.model)}
    seen, unseen = scores.guarded_errors.seen, scores.guarded_errors.unseen
    return figures | {
        "Changed": scores.model.changed,
        f"Guarded {metric.label}": metric.of(scores.guarded),
        "Network": metric.of(scores.model),
        "Table": metric.of(scores.lookup),
        "Broken": _share(seen.broken + unseen.broken, scores.guarded.tokens - scores.guarded.changed),
        "Broken, unseen": _share(unseen.broken, unseen.tokens - unseen.changed),
    }


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _cell(name: str, value: float | None) -> str:
    if value is None:
        return "none"
    return format(value, ",.0f" if name in ("Tokens", "Changed") else ".2%" if "Broken" in name else ".4f")


def _markdown(rows: list[list[str]]) -> str:
    header, *body = (f"| {' | '.join(map(_escape, row))} |" for row in rows)
    return "\n".join([header, "|---" * len(rows[0]) + "|", *body])


def _escape(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~]", r"\\\g<0>", text)
