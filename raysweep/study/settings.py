"""The settings of one model and its training. The defaults are the paper's protocol."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ModelSettings(Frozen):
    width: int = Field(default=128, ge=1, le=4096)
    layers: int = Field(default=3, ge=1, le=48)  # in the encoder, and as many in the decoder
    heads: int = Field(default=4, ge=1)
    feedforward: int = Field(default=512, ge=1, le=16384)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    language_tag: bool = False
    adapter: int | None = Field(default=None, ge=1, le=1024)

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self


class TrainSettings(Frozen):
    max_steps: int = Field(default=8000, ge=1)
    batch_size: int = Field(default=256, ge=1, le=8192)
    lr: float = Field(default=3e-4, gt=0)
    eval_every: int = Field(default=500, ge=1)
    patience: int = Field(default=3000, ge=1)  # steps without a better mean dev ERR
    steps_per_language: int | None = Field(default=None, ge=1)

    def step_cap(self, k: int) -> int:
        return max(self.max_steps, k * (self.steps_per_language or 0))

    def at(self, k: int) -> Self:
        """Without `steps_per_language` where it changes nothing, so that arms can share the trial."""
        if self.step_cap(k) > self.max_steps:
            return self
        return self.model_copy(update={"steps_per_language": None})
