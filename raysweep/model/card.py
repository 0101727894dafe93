"""The model card of an exported model."""

import re

from raysweep.data.vocabulary import MAX_WORD
from raysweep.model.saved import SavedModel, Scores
from raysweep.scoring import format_err

_CARD = """\
# Lexical normalization for {language}

A character-level Transformer that rewrites one word at a time, without context.
Trained with raysweep on {subset}.
This is trial {trial_id}, {choice}, at its best step ({best_step:,}).
{synthetic}
## Scores

| Split | Tokens | Changed | Model ERR | Lookup table ERR |
|---|---|---|---|---|
{dev}
{test}

ERR is (accuracy - LAI) / (1 - LAI), where LAI is the accuracy of leaving every word as it is; case counts.
A split with no changed word has none. The lookup table gives each word its most frequent replacement in
this language's whole training split. Dev chose the weights, so test is the score to report.

## Use

    raysweep normalize THIS_FOLDER input.txt

or `raysweep.Normalizer("THIS_FOLDER").text("...")` in Python.

## Limits

- A word of more than {max_word} characters, or with a character outside the vocabulary, stays as it is.
- The model spells every word anew, so it can garble a rare word or a name that needed no change.
- It runs in fp32. {precision}
- The weights can reproduce their training data, so mind that corpus's licence.

## Settings

| Setting | Value |
|---|---|
{settings}
"""
_IN_FP32 = "So did the scoring above."
_IN_BF16 = "The scores above were computed in bf16, so a few words can differ."


def model_card(saved: SavedModel, choice: str, *, synthetic: bool) -> str:
    trial = saved.trial
    settings = {
        **trial.model.model_dump(),
        **trial.train.model_dump(),
        **trial.model_dump(include={"seed", "repeat", "budget"}),
        **saved.provenance,
    }
    return _CARD.format(
        language=_escape(saved.language),
        subset=_escape(", ".join(trial.subset)),
        trial_id=saved.trial_id,
        choice=choice,
        best_step=saved.best_step,
        synthetic="\nThe corpus is synthetic: this model knows no real language.\n" if synthetic else "",
        dev=_row("dev", saved.dev),
        test=_row(describe_test(saved), saved.test),
        precision=_IN_BF16 if saved.provenance.get("step") == "fused bfloat16" else _IN_FP32,
        max_word=MAX_WORD,
        settings="\n".join(
            f"| {_escape(name)} | {_escape(str(value))} |"
            for name, value in settings.items()
            if value is not None
        ),
    )


def describe_test(saved: SavedModel) -> str:
    return f"test ({saved.test_source}{', sampled' if saved.trial.test_sample else ''})"


def _row(name: str, scores: Scores) -> str:
    model, lookup = scores.model, scores.lookup
    cells = [name, f"{model.tokens:,}", f"{model.changed:,}", format_err(model.err), format_err(lookup.err)]
    return f"| {' | '.join(cells)} |"


def _escape(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~]", r"\\\g<0>", text)
