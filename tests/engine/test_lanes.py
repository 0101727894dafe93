"""What an engine does only on a GPU, against a stand-in for one."""

import time
from itertools import product

import pytest
import torch
import triton

from raysweep.data.loading import load_corpus
from raysweep.engine import selfcheck, sizing, weights
from raysweep.engine.engine import Engine
from raysweep.engine.errors import EngineBroken
from raysweep.engine.fused.settings import launch_settings
from raysweep.engine.fused.workspace import Workspace, inputs
from raysweep.engine.layout import Layout
from raysweep.store import Store
from raysweep.study.settings import ModelSettings, TrainSettings
from raysweep.study.trial import Trial
from tests.engine.stand_in import OnTheCpu, StandInGpu

CORPUS = load_corpus("demo")
ENDLESS = 10**6


def trial(seed=0, steps=ENDLESS, dropout=0.1, width=64, batch_size=4, **train):
    return Trial(
        subset=CORPUS.vocabulary.languages[:1],
        seed=seed,
        model=ModelSettings(width=width, layers=1, heads=2, feedforward=8, dropout=dropout),
        train=TrainSettings(max_steps=steps, eval_every=steps, batch_size=batch_size, **train),
        data="",
    )


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


@pytest.fixture
def gpu(monkeypatch):
    return StandInGpu(monkeypatch)


@pytest.fixture
def trusted_gpu(gpu, monkeypatch):
    monkeypatch.setattr(selfcheck, "disagreement", lambda *_: None)
    return gpu


@pytest.fixture
def idle_gpu(trusted_gpu):
    trusted_gpu.idle = True
    return trusted_gpu


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "sweep")


@pytest.fixture
def new_engine(gpu):
    engines = []

    def make(store):
        with OnTheCpu():
            engines.append(Engine(CORPUS, store, "cuda"))
        return engines[-1]

    yield make
    for engine in engines:
        engine.close()


@pytest.fixture
def engine(new_engine, store):
    return new_engine(store)


def start(engine, trials):
    for one in trials:
        engine.submit(one)
    until(lambda: all(engine.poll(one.id, 0).step for one in trials))
    return trials


def finish(engine, *trials):
    for one in trials:
        engine.submit(one)
    return [engine.poll(one.id, 120) for one in trials]


def test_a_grid_of_shapes_opens_a_slot_for_each_trial_and_no_more(idle_gpu, engine):
    grid = product([0, 0.1, 0.2, 0.3, 0.4], [2, 4, 8], range(3))
    start(engine, [trial(seed, dropout=dropout, batch_size=size) for dropout, size, seed in grid])
    assert sum(idle_gpu.slots()) == 45


def test_one_shape_fills_two_lanes_and_keeps_them_from_wave_to_wave(idle_gpu, engine):
    first = start(engine, [trial(seed) for seed in range(59)])
    assert idle_gpu.slots() == [32, 32]
    made = len(idle_gpu.made)
    for one in first[2:]:
        engine.drop(one.id)
    step = engine.poll(first[0].id, 0).step
    until(lambda: all(engine.poll(one.id, 0).step > step + 10 for one in first[:2]))
    start(engine, [trial(seed) for seed in range(100, 157)])
    assert (idle_gpu.slots(), len(idle_gpu.made)) == ([32, 32], made)


def test_spare_slots_go_when_another_shape_comes(idle_gpu, engine):
    for one in start(engine, [trial(seed) for seed in range(16)])[1:]:
        engine.drop(one.id)
    start(engine, [trial(dropout=0.3)])
    until(lambda: idle_gpu.slots() == [1, 1])
    engine.close()
    assert idle_gpu.slots() == []


def test_a_lane_takes_no_more_than_its_share_of_a_small_card(idle_gpu, engine):
    idle_gpu.memory = 6 * sizing.slot_bytes(trial(), CORPUS.vocabulary)
    start(engine, [trial(seed) for seed in range(6)])
    assert idle_gpu.slots() == [3, 3]


def test_recipes_share_a_cohort_but_smoothing_on_and_off_do_not(idle_gpu, engine, monkeypatch):
    monkeypatch.setattr(sizing, "GPU_LANES", 1)
    recipes = [{}, {"lr": 0.1}, {"warmup": 5}, {"schedule": "cosine"}, {"weight_decay": 0}]
    recipes += [{"language_temperature": 2}, {"word_power": 0.5}, {"augment": 0.2}]
    recipes += [{"label_smoothing": 0.1}, {"label_smoothing": 0.2}]
    start(engine, [trial(**recipe) for recipe in recipes])
    assert idle_gpu.slots() == [2, 8]


@pytest.mark.parametrize(
    ("model", "words", "rows"),
    [
        ({}, 256, 2048),
        ({}, 8, 1024),
        ({"width": 64, "heads": 1, "feedforward": 64}, 32, 1024),
        ({"width": 256, "feedforward": 1024, "adapter": 16}, 1024, 8192),
    ],
)
def test_a_fused_slot_reserves_at_most_half_of_what_its_trial_is_admitted_for(model, words, rows):
    settings, nowhere = ModelSettings(**model), torch.device("meta")
    layout = Layout(settings, CORPUS.vocabulary)
    state = weights.new_state(layout, 1, nowhere)
    rounded = state[0].bfloat16()
    space = Workspace(layout, state, rounded, rows, launch_settings(settings, (9, 0)))
    held = [state, rounded, space.fields, inputs(100, 1, rows, nowhere)[0], *space.saved]
    admitted = Trial(subset=(), model=settings, train=TrainSettings(batch_size=words), data="")
    reserved = sum(part.nbytes for part in held if isinstance(part, torch.Tensor))
    assert 2 * reserved <= sizing.slot_bytes(admitted, CORPUS.vocabulary)


def test_a_trial_keeps_its_bits_while_its_lane_grows_and_shrinks(
    trusted_gpu, engine, store, new_engine, tmp_path, monkeypatch
):
    monkeypatch.setattr(sizing, "GPU_LANES", 1)
    watched, before = trial(steps=20), trial(1)
    after = [trial(seed) for seed in (2, 3)]
    script = {
        0: lambda: engine.submit(watched),
        3: lambda: [engine.submit(one) for one in after],
        5: lambda: [engine.drop(one.id) for one in (before, *after)],
        6: lambda: engine.submit(trial(steps=2, dropout=0.3)),
    }
    sizes = []

    def follow_script(step, batches):
        if step.layout.settings == watched.model:
            script.get(len(sizes), list)()
            sizes.append(step.state.shape[1])
        return batches

    trusted_gpu.before_step = follow_script
    engine.submit(before)
    until(lambda: store.finished([watched.id]))
    assert sizes == [1, 2, 2, 2, 4, 4, 4, 1, 1, 1, 1]

    alone = Store(tmp_path / "alone")
    finish(new_engine(alone), watched)
    assert store.read_result(watched.id) == alone.read_result(watched.id)
    assert store.read_weights(watched.id) == alone.read_weights(watched.id)


def test_a_lane_that_cannot_grow_fails_its_trials_and_spares_the_others(idle_gpu, engine, monkeypatch):
    monkeypatch.setattr(sizing, "GPU_LANES", 1)
    (spared,) = start(engine, [trial(dropout=0.3)])
    crowd = [*start(engine, [trial(seed) for seed in range(4)]), trial(4)]

    def no_room(*_):
        raise torch.OutOfMemoryError("Tried to allocate 9 GiB.\nSee the documentation.")

    with monkeypatch.context() as patch:
        patch.setattr(idle_gpu, "make_step", no_room)
        engine.submit(crowd[-1])
        ends = [engine.poll(one.id, 120) for one in crowd]

    assert {(end.state, end.cause, end.retry) for end in ends} == {
        ("failed", "out of memory: Tried to allocate 9 GiB.", True)
    }
    assert engine.poll(spared.id, 0).state == "running"
    start(engine, crowd[:1])
    assert idle_gpu.slots() == [1, 1]


def test_a_lost_device_breaks_the_engine_for_every_lane(idle_gpu, engine, caplog):
    caplog.set_level("CRITICAL")  # a kept traceback would keep the steps
    running = start(engine, [trial(), trial(dropout=0.3)])

    def illegal_access(step, batches):
        idle_gpu.lost = True
        raise RuntimeError("CUDA error: an illegal memory access was encountered\nadvice")

    idle_gpu.before_step = illegal_access
    for one in [*running, trial(7)]:
        with pytest.raises(EngineBroken, match=r"illegal memory access was encountered$"):
            until(lambda: idle_gpu.lost)
            finish(engine, one)
    engine.close()
    assert idle_gpu.slots() == []


def test_a_step_that_passes_its_check_is_used_and_recorded(gpu, engine, store):
    one = trial(steps=2)
    finish(engine, one)
    provenance = store.read_result(one.id).provenance
    assert (provenance["device"], provenance["step"]) == ("Stand-in", "fused stand-in")
    assert provenance["triton"] == triton.__version__
    assert engine.notices() == []


def wrong_gradients(gpu):
    gpu.before_step = lambda step, batches: batches._replace(loss_weight=1.5 * batches.loss_weight)


def no_compiler(gpu):
    def fail(*_):
        raise RuntimeError("Failed to find C compiler.")

    gpu.make_step = fail


def a_t4(gpu):
    gpu.capability = (7, 5)


@pytest.mark.parametrize(
    ("spoil", "notice"), [(wrong_gradients, "is off by 50"), (no_compiler, "C compiler"), (a_t4, "bf16")]
)
def test_otherwise_the_portable_step_trains_and_the_user_is_told_once(gpu, engine, store, spoil, notice):
    spoil(gpu)
    trials = [trial(seed, steps=2) for seed in range(3)]
    finish(engine, *trials)
    assert {store.read_result(one.id).provenance["step"] for one in trials} == {"portable float32"}
    (told,) = engine.notices()
    assert "Using the portable step" in told and notice in told


def test_kernels_that_ignore_smoothing_serve_only_trials_without_it(gpu, engine, store):
    gpu.before_step = lambda step, batches: batches._replace(smoothing=0 * batches.smoothing)
    trials = trial(steps=2), trial(steps=2, label_smoothing=0.1)
    finish(engine, *trials)
    steps = [store.read_result(one.id).provenance["step"] for one in trials]
    assert steps == ["fused stand-in", "portable float32"]


def test_running_out_of_memory_in_the_check_does_not_choose_the_step(gpu, engine, store, monkeypatch):
    one = trial(steps=2)

    def no_room(*_):
        raise torch.OutOfMemoryError("for now")

    with monkeypatch.context() as patch:
        patch.setattr(gpu, "make_step", no_room)
        assert finish(engine, one)[0].cause == "out of memory: for now"
    finish(engine, one)
    assert store.read_result(one.id).provenance["step"] == "fused stand-in"
