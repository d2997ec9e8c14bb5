"""The settings of a run, from its options and the defaults."""

import math
from dataclasses import dataclass, replace

from onert_cli.backends.train.optimizers import Adam, Optimizer, Sgd
from onert_cli.errors import UsageError
from onert_cli.network.machine import BATCH_SIZE
from onert_cli.options import FitOptions
from onert_cli.results import Search
from onert_cli.wording import plural

RELATIVE_ADAM = "relative-adam"
LEAST_EPOCHS = 5
# The first release sized steps by tensor, ranked epochs by plain accuracy, and chose nothing but the rate.
FIRST_RULES, RULES = 1, 2
_RATES = {RELATIVE_ADAM: None, "adam": 1e-3, "adamw": 1e-3, "sgd": 1e-2}
_ADAMW_DECAY = 4e-3
_WARM_UP_STEPS = 30


@dataclass(frozen=True)
class Recipe:
    """The settings that a search may choose."""

    lr: float
    epochs: int
    label_smoothing: float = 0.0
    # Whether the layers beneath a new head stay frozen.
    head_only: bool = False

    def describe(self) -> str:
        extras = ", smoothed" * bool(self.label_smoothing) + ", head only" * self.head_only
        return f"rate {self.lr:g} for {plural(self.epochs, 'epoch')}{extras}"


@dataclass(frozen=True)
class Choice:
    recipe: Recipe
    # None if nothing was tried.
    search: Search | None = None


@dataclass(frozen=True)
class Settings:
    """All that decides the maths of a run, apart from the model, the data and the loss.

    None is yet to be chosen. A default here is what a checkpoint means that does not have the setting.
    """

    optimizer: str
    lr: float | None
    batch_size: int
    epochs: int | None
    reduction: str = "mean"
    momentum: float = 0.0
    weight_decay: float = 0.0
    clip_norm: float | None = None
    schedule: str = "constant"
    seed: int = 0
    shuffle: bool = True
    keep: str = "last"
    patience: int | None = None
    rules: int = FIRST_RULES
    label_smoothing: float | None = 0.0
    ranges: str = "keep"
    # The kinds in use, which only the data can settle.
    augment: str = "none"

    @property
    def is_automatic(self) -> bool:
        """Whether the run's maths are ours to improve."""
        return self.optimizer == RELATIVE_ADAM and self.rules != FIRST_RULES

    def following(self, recipe: Recipe) -> "Settings":
        return replace(self, lr=recipe.lr, epochs=recipe.epochs, label_smoothing=recipe.label_smoothing)

    def make_optimizer(self) -> Optimizer:
        if self.optimizer == "sgd":
            return Sgd(self.momentum, self.weight_decay)
        return Adam(weight_decay=self.weight_decay)

    def against_divergence(self) -> str:
        clipping = "" if self.clip_norm else ", or add --clip-norm 1"
        return f"Lower --lr (it is {self.lr:g}){clipping}. Nothing was written."

    def rate(self, step: int, steps: int) -> float:
        """For `step`, counted from 0, of a run of `steps`."""
        assert self.lr is not None
        if self.schedule == "constant":
            return self.lr
        warm_up = min(_WARM_UP_STEPS, steps // 10)
        if step < warm_up:
            return self.lr * (step + 1) / (warm_up + 1)
        return self.lr * (1 + math.cos(math.pi * (step - warm_up) / (steps - warm_up))) / 2


def resolve_settings(options: FitOptions, rules: int = RULES) -> Settings:
    optimizer = options.optimizer or RELATIVE_ADAM
    if options.momentum is not None and optimizer != "sgd":
        raise UsageError(f"--momentum is for --optimizer sgd, not {optimizer}.")
    usual_decay = _ADAMW_DECAY if optimizer == "adamw" else 0.0
    searches = optimizer == RELATIVE_ADAM and rules != FIRST_RULES
    return Settings(
        optimizer=optimizer,
        lr=options.lr or _RATES[optimizer],
        batch_size=options.batch_size or BATCH_SIZE,
        epochs=LEAST_EPOCHS if options.epochs is None and not searches else options.epochs,
        reduction=options.reduction or "mean",
        momentum=options.momentum or 0.0,
        weight_decay=usual_decay if options.weight_decay is None else options.weight_decay,
        clip_norm=options.clip_norm,
        schedule=options.schedule or ("cosine" if optimizer == RELATIVE_ADAM else "constant"),
        seed=options.seed,
        shuffle=options.shuffle is None or bool(options.shuffle),
        keep=options.keep or ("best" if options.validates else "last"),
        patience=options.patience,
        rules=rules,
        label_smoothing=options.label_smoothing if searches else options.label_smoothing or 0.0,
        ranges=options.ranges or ("auto" if searches and options.epochs != 0 else "keep"),
    )
