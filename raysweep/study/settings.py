"""The settings of one model and its training. The defaults are the paper's protocol."""

from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

_INT64 = 2**63  # what a column of the results can hold


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Identified(Frozen):
    """Part of a trial's id. Give a new field a default that is today's behaviour, and no id changes."""

    # The fields that ids have always held, unless they are None. Any other counts only off its default.
    always_hashed: ClassVar[frozenset[str]]

    def identity(self) -> dict[str, Any]:
        return {
            name: value.identity() if isinstance(value, Identified) else value
            for name, field in type(self).model_fields.items()
            if (value := getattr(self, name)) != (None if name in self.always_hashed else field.default)
        }


class ModelSettings(Identified):
    always_hashed = frozenset({"width", "layers", "heads", "feedforward", "dropout", "language_tag"})

    width: int = Field(default=128, ge=1, le=4096)
    layers: int = Field(default=3, ge=1, le=48)  # in the encoder, and as many in the decoder
    heads: int = Field(default=4, ge=1, le=4096)
    feedforward: int = Field(default=512, ge=1, le=16384)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    language_tag: bool = False
    adapter: int | None = Field(default=None, ge=1, le=1024)


class TrainSettings(Identified):
    always_hashed = frozenset({"max_steps", "batch_size", "lr", "eval_every", "patience"})

    max_steps: int = Field(default=8000, ge=1, lt=_INT64)
    batch_size: int = Field(default=256, ge=1, le=8192)
    lr: float = Field(default=3e-4, gt=0)
    eval_every: int = Field(default=500, ge=1, lt=_INT64)
    patience: int = Field(default=3000, ge=1, lt=_INT64)  # steps without a better mean dev score
    steps_per_language: int | None = Field(default=None, ge=1, le=10**16)  # times k, it fits too
    warmup: int = Field(default=0, ge=0, le=10**9)  # steps
    schedule: Literal["constant", "linear", "cosine", "inverse_sqrt"] = "constant"
    weight_decay: float = Field(default=0.01, ge=0)
    label_smoothing: float = Field(default=0.0, ge=0, lt=1)
    language_temperature: float = Field(default=1.0, gt=0)
    word_power: float = Field(default=1.0, ge=0)
    augment: float = Field(default=0.0, ge=0, lt=1)  # the share of words that come from `Task.augment`

    @property
    def runs_to_cap(self) -> bool:
        """A rate that falls to zero has its best steps last, so patience does not apply."""
        return self.schedule in ("linear", "cosine")

    def step_cap(self, k: int) -> int:
        return max(self.max_steps, k * (self.steps_per_language or 0))

    def at(self, k: int) -> Self:
        """Without `steps_per_language` where it changes nothing, so that arms can share the trial."""
        if self.step_cap(k) > self.max_steps:
            return self
        return self.model_copy(update={"steps_per_language": None})
