"""Runs single sequences through a language model, outside any data set."""

from collections.abc import Iterator, Sequence

import numpy as np

from onert_cli.data.language.sequences import LABELS, by_position, padded
from onert_cli.errors import ModelError
from onert_cli.executor.executor import Rows
from onert_cli.ir import Array
from onert_cli.network.language.problem import LanguageProblem
from onert_cli.network.machine import Machine
from onert_cli.network.network import Network
from onert_cli.tasks.base import Outcome

_NOTICEABLE_LOSS = 1e-4


class Continuer:
    def __init__(self, problem: LanguageProblem, machine: Machine) -> None:
        self._problem, self._network = problem, Network.build(problem.model.file, problem)
        self._executor = self._network.executor(machine)

    def _run(self, stored: Sequence[int]) -> Outcome:
        """`stored` is as a Dialect gives it."""
        problem, (objective,) = self._problem, self._network.objectives

        def rows(what: str) -> Array:
            return padded([by_position(np.array(stored), what)] * problem.per_run, what, problem.width)

        inputs: dict[int, Rows] = {port.tensor: rows(what).reshape(1, -1) for port, what in problem.model.fed.items()}
        inputs.update(zip(objective.label_inputs, objective.feed(rows(LABELS), 1, 0.0, None), strict=True))
        return objective.outcome(self._executor.run(1, inputs), rows(LABELS)[:1])

    def likeliest(self, prompt: Sequence[int]) -> Iterator[int]:
        """Token after token, until the model has no more room. Each reads all before it anew."""
        stored = [~each for each in prompt]
        while len(stored) <= self._problem.width:
            # Only a position with a label gets its logits.
            yield (token := int(self._run([*stored, 0]).answers[0, len(stored) - 1]))
            stored.append(~token)

    def require_causal(self) -> None:
        """A model that sees its labels would score well, and generate nothing of use."""
        later = min(self._problem.width, 8) - 1
        last = self._problem.model.decoder.vocabulary - 1
        one, other = (self._run([~1, 1, *[~token] * later]).losses[0] for token in (last, last // 2))
        if abs(one - other) > _NOTICEABLE_LOSS:
            raise ModelError(
                f"{self._problem.model.file.name} lets each position see later tokens, so it is no model that "
                "generates text. Give its tokens as --data and their labels as --labels."
            )
