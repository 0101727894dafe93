"""Takes one trial's model out of a sweep. Needs no torch: the weights are stored as they are exported."""

from itertools import chain
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from raysweep.data.corpus import Corpus, Split
from raysweep.data.formats.pairs import PIECE_WORDS
from raysweep.data.sampling import test_places, test_split, training_tokens
from raysweep.errors import RaysweepError
from raysweep.model.card import model_card
from raysweep.model.choosing import best_trial, choose_language, named_trial, transformer_weights
from raysweep.model.decoding import Decoder
from raysweep.model.evidence import WordCounts
from raysweep.model.fitting import fit_guard, raw_words, runs
from raysweep.model.guard import Guard, SavedGuard
from raysweep.model.saved import LanguageScores, ModelFolder, SavedModel, SavedVocabulary, Scores, checksum
from raysweep.scoring import Counts, Marks
from raysweep.store import Store
from raysweep.store.records import PlanRecord, Result
from raysweep.study.trial import Trial
from raysweep.trainers.lookup import score_table


def export(
    sweep: str | Path,
    output: str | Path | None = None,
    *,
    language: str | None = None,
    trial: str | None = None,
    to: str | Path | None = None,
) -> SavedModel:
    """Writes the best trial on dev, or the one with the id `trial`, to the folder or URI `output` (or `to`).

    `language` is the one to choose for. A sweep whose trials all have the same languages needs none.
    """
    if (destination := output or to) is None or (output and to):
        raise RaysweepError("export() writes the model to one folder: name it with output=.")
    store, folder = Store(sweep), ModelFolder(destination)
    plan, corpus = store.read_plan(), store.read_corpus()
    if trial is None:
        code = _language_to_choose_for(plan, language)
        result, choice = best_trial(store, plan, code)
    else:
        result, choice = named_trial(store, corpus, trial), "named by its id"
        code = language and choose_language(language, result.trial.subset, f"Trial {trial}")
    chosen = result.trial
    code = code or chosen.target or (chosen.subset[0] if chosen.k == 1 else None)
    weights = transformer_weights(store, result)
    folder.check_free(chosen.id, code, weights)

    guard, scores = _guard_and_score(result, corpus, weights)
    guard_file = guard.model_dump_json().encode() if guard else None
    saved = SavedModel(
        language=code,
        **(dict(scores[code]) if code else {}),
        languages=scores,
        vocabulary=SavedVocabulary(symbols=corpus.vocabulary.symbols, languages=corpus.vocabulary.languages),
        trained_characters=_trained_characters(chosen, corpus),
        trial_id=chosen.id,
        trial=chosen,
        best_step=result.best_step,
        provenance=result.provenance,
        weights_sha256=checksum(weights),
        guard_sha256=checksum(guard_file) if guard_file else None,
    )
    card = model_card(saved, choice, synthetic=plan.space.get("data") == "demo")
    folder.write(saved, weights, guard_file, card)
    return saved


def _language_to_choose_for(plan: PlanRecord, language: str | None) -> str | None:
    language = language or plan.space.get("target")
    if language is None and len({trial.subset for trials in plan.arms.values() for trial in trials}) == 1:
        return None
    return choose_language(language, plan.languages, "The sweep")


def _guard_and_score(
    result: Result, corpus: Corpus, weights: bytes
) -> tuple[SavedGuard | None, dict[str, LanguageScores]]:
    trial = result.trial
    languages = {code: corpus.languages[code] for code in trial.subset}
    dev = {code: Scores(model=result.dev[code]) for code in languages}
    test = {code: Scores(model=result.test[code]) for code in languages}
    saved = None
    if corpus.task.edits_text:
        decoder = Decoder(safetensors.numpy.load(weights), trial.model, corpus.vocabulary)
        saved, on_dev = fit_guard(languages, decoder)
        guard = Guard(saved, decoder)
        for code, language in languages.items():
            counts = saved.counts[code]
            as_read = raw_words(runs(language.test, PIECE_WORDS))  # by `normalize`
            on_test = guard.predict(as_read, code)
            places = test_places(language, trial.test_sample)
            dev[code] = _scores(result.dev[code], counts, language.dev, np.array(on_dev[code], object))
            test[code] = _scores(
                result.test[code],
                counts,
                test_split(language, trial.test_sample),
                np.array(list(chain.from_iterable(on_test)), object)[places],
            )
    return saved, {
        code: LanguageScores(dev=dev[code], test=test[code], test_source=language.test_source)
        for code, language in languages.items()
    }


def _scores(network: Counts, counts: WordCounts, split: Split, guarded: NDArray[np.object_]) -> Scores:
    pairs = [split.pairs[token] for token in split.tokens.tolist()]
    marks = Marks.of(pairs, guarded.tolist(), np.ones(len(pairs), int))
    return Scores(
        model=network,
        lookup=score_table(counts.table, split),
        guarded=marks.counts(),
        guarded_errors=marks.errors(np.array([raw in counts.golds for raw, _ in pairs], bool)),
    )


def _trained_characters(trial: Trial, corpus: Corpus) -> str:
    characters: set[str] = set()
    for code, tokens in training_tokens(corpus, trial.subset, trial.budget, trial.seed).items():
        pairs = corpus.languages[code].train.pairs
        characters.update("".join(pairs[i][0] for i in set(tokens.tolist())))
    return "".join(sorted(characters))
