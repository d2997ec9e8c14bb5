"""Chooses relative-adam's rate, length, depth and label smoothing on held-out training samples.

It walks from a first guess, one choice at a time, and takes a bolder recipe only when that is better by more than
noise. docs/training.md describes it.
"""

import math
from dataclasses import replace

import numpy as np

from onert_cli.metrics import figures
from onert_cli.network.scoring import merit, score_of
from onert_cli.results import Score, Search
from onert_cli.training.budget import Budget, estimate_costs
from onert_cli.training.settings import LEAST_EPOCHS, Choice, Recipe
from onert_cli.training.trials import FOLDS, MOST_HELD_OUT, Evidence, Trials, make_folds
from onert_cli.training.workshop import Workshop

LADDER = (3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1)
# The first guess for a model that knows its data, for a new head on one, and for one that has it all to learn.
_NEAR_RATE, _HEAD_RATE, _FAR_RATE = 3e-3, 1e-2, 1e-2
# With fewer samples than this and no evidence, a trained model gets this rate for five epochs.
_TIMID_RATES = ((48, 1e-4), (256, 3e-4), (math.inf, 1e-3))
_FIRST_STEPS, _UNTRIED_STEPS, _LONGER = 150, 600, 3
# More would help a little more, but applications put thresholds on the confidence, which this leaves at 0.97.
_SMOOTHING = 0.03

# In standard errors: the lead that a bolder recipe needs, one that is beyond noise, and that with few samples.
_LEAD, _CLEAR_LEAD, _LEAD_OVER_START_WITH_FEW = 0.5, 1.0, 2.5
_FEW_SAMPLES, _FEWEST_SAMPLES = 100, 8
# A gain can only show on samples that the start gets wrong.
_FEW_MISTAKES = 10
# The budget is cut for this many trials of the first length, and for more before another fold is taken on.
_FIRST_TRIALS, _TRIALS_FOR_A_FOLD = 4, 12
_FEWEST_TRIAL_STEPS, _FAIR_LENGTH = 12, 0.5
# A head that scores this much on its own is not worth minutes of training for the layers beneath, or hours.
_GOOD_ENOUGH, _GOOD_ENOUGH_AGAINST_HOURS = 0.9, 0.7
_KNOWS_SOME, _NOTICEABLE_SECONDS = 0.3, 5.0


def choose_recipe(workshop: Workshop, may_choose_depth: bool) -> Choice:
    settings = workshop.settings
    if settings.lr is not None and settings.epochs is not None:
        return Choice(Recipe(settings.lr, settings.epochs, settings.label_smoothing or 0.0))
    if not workshop.job.network.takes_probes:
        return Choice(_without_search(workshop))
    return _Search(workshop, may_choose_depth).run()


def _without_search(workshop: Workshop) -> Recipe:
    settings, job = workshop.settings, workshop.job
    steps = math.ceil(len(job.data.training) / settings.batch_size)
    epochs = settings.epochs or min(LEAST_EPOCHS, math.ceil(_FIRST_STEPS / steps))
    return Recipe(settings.lr or job.problem.tasks[0].untried_rate or _NEAR_RATE, epochs)


class _Search:
    def __init__(self, workshop: Workshop, may_choose_depth: bool) -> None:
        job = workshop.job
        self._workshop, self._events = workshop, workshop.events
        self._job, self._asked, self._samples = job, workshop.settings, len(job.data.training)
        has_layers_beneath = 0 < len(workshop.weights(head_only=True)) < len(job.weights)
        self._tries_head = may_choose_depth and has_layers_beneath and self._asked.lr is None
        self._budgets = {head_only: self._budget(workshop, head_only) for head_only in (False, self._tries_head)}
        budget = self._budgets[False]
        folds = make_folds(job.data.training) if self._samples >= _FEWEST_SAMPLES else []
        self._left = budget.for_search(self._asked.epochs)
        first_steps = max(_FIRST_STEPS, *(task.first_steps for task in job.problem.tasks))
        self._first_epochs = self._asked.epochs or budget.epochs_for(first_steps)
        affordable = self._left / self._cost(Recipe(0, self._first_epochs), 1, 1)
        # The share of its steps that a trial of all layers takes.
        self._length = min(1.0, affordable / _FIRST_TRIALS)
        enough = math.ceil(MOST_HELD_OUT * FOLDS / self._samples)
        self._trials = Trials(workshop, folds[: max(1, min(enough, int(affordable / _TRIALS_FOR_A_FOLD)))])
        self._evidence: dict[Recipe, Evidence] = {}

    def _budget(self, workshop: Workshop, head_only: bool) -> Budget:
        network, updated = self._job.network, [weight.operand for weight in workshop.weights(head_only)]
        costs = estimate_costs(network.graph, updated, network.per_run)
        if self._job.data.retained is not None:
            costs = replace(costs, training=2 * costs.training)
        return Budget(costs, self._samples, self._asked.batch_size, max(task.run_seconds for task in network.tasks))

    def _cost(self, recipe: Recipe, length: float, folds: int) -> float:
        budget = self._budgets[recipe.head_only]
        scoring = min(self._samples / FOLDS, MOST_HELD_OUT) * budget.costs.training / 3
        return folds * (budget.seconds(recipe.epochs * length, 1 - 1 / FOLDS) + scoring)

    def _try(self, recipe: Recipe, at_any_cost: bool = False) -> Evidence | None:
        """None once the budget is spent."""
        if recipe not in self._evidence:
            is_cut = self._length < 1 and recipe.epochs and not recipe.head_only
            length = min(1.0, self._length * self._first_epochs / recipe.epochs) if is_cut else 1.0
            cost = self._cost(recipe, length, len(self._trials.folds))
            if cost > self._left * 1.1 and not at_any_cost:
                return None
            self._left -= cost
            self._evidence[recipe] = self._trials.run(recipe, length)
        return self._evidence[recipe]

    def _lead(self, recipe: Recipe, over: Recipe) -> float:
        found = self._try(recipe)
        return -math.inf if found is None else found.lead_over(self._evidence[over])

    def run(self) -> Choice:
        job, asked = self._job, self._asked
        first = Recipe(asked.lr or _HEAD_RATE, self._first_epochs, asked.label_smoothing or 0.0)
        if not self._trials.folds:
            return Choice(replace(first, head_only=self._tries_head) if job.new_head else self._without_trials(first))
        start = Recipe(0, 0, head_only=self._tries_head)
        before = self._try(start, at_any_cost=True)
        assert before is not None
        if before.score is None:
            return Choice(self._timid(first))
        knows_data = all(task.beats_guessing(score_of(task, before.score)) for task in job.problem.tasks)
        if asked.lr is None and not job.new_head:
            first = replace(first, lr=_NEAR_RATE if knows_data else _FAR_RATE)
        if not job.new_head and self._would_forget_unseen(before.score):
            return Choice(self._timid(first, "Most classes have no samples, and no trial could show them forgotten"))
        if self._left > _NOTICEABLE_SECONDS:
            self._events.note("Trying out settings on part of the training samples. --lr with --epochs skips this.")
        return self._compare(first, start, knows_data)

    def _without_trials(self, first: Recipe) -> Recipe:
        """Where the model is plainly wrong on its few samples, the most timid rate would move no quantized weight."""
        trainer, data = self._workshop.trainer()
        start, timid = trainer.score(data.training), self._timid(first, "There are too few samples for a trial")
        if all(task.beats_guessing(score_of(task, start)) for task in self._job.problem.tasks):
            return timid
        rate = first.lr if self._job.problem.tasks[0].untried_rate else _TIMID_RATES[-1][1]
        return replace(timid, lr=self._asked.lr or rate)

    def _would_forget_unseen(self, start: Score) -> bool:
        """Whether the model is right on some of the samples, which are all of a few of its classes."""
        tasks, data = self._job.problem.tasks, self._job.data
        return data.retained is None and any(
            task.ranks_by == "accuracy"
            and 2 * np.count_nonzero(labels.class_counts(data.training.members)) <= task.class_count
            and score_of(task, start)["accuracy"] > _KNOWS_SOME
            for task, labels in zip(tasks, data.training.labels, strict=True)
        )

    def _compare(self, first: Recipe, start: Recipe, knows_data: bool) -> Choice:
        budget, is_trained = self._budgets[False], knows_data and not self._job.new_head
        head = self._best_head(first) if self._tries_head else None
        is_enough = _GOOD_ENOUGH_AGAINST_HOURS if budget.takes_hours else _GOOD_ENOUGH
        if head is not None and budget.is_dear and self._quality(head) >= is_enough:
            return self._report(head, head, start)
        if self._length < 1 and budget.steps(first.epochs * self._length, 1 - 1 / FOLDS) < _FEWEST_TRIAL_STEPS:
            untried = replace(first, lr=self._asked.lr or (_TIMID_RATES[-1][1] if knows_data else _NEAR_RATE))
            return Choice(self._timid(first, "A trial would cost too much") if is_trained else untried)
        has_few = self._samples < _FEW_SAMPLES or self._samples * (1 - self._quality(start)) < _FEW_MISTAKES
        needed = _LEAD_OVER_START_WITH_FEW if has_few else _CLEAR_LEAD
        best, could_be_longer = self._walk(first, start, needed / 2 if is_trained else -math.inf)
        # The head's trial is never cut, so a lead over one that was may say no more than that.
        is_fair = self._length > _FAIR_LENGTH or (head is not None and self._quality(head) >= _GOOD_ENOUGH)
        if head is not None and is_fair and self._lead(head, best) > _CLEAR_LEAD:
            return self._report(head, head, start)
        if is_trained and self._lead(best, start) < needed:
            timid = self._timid(first, "No trial beat the starting model by more than noise")
            self._try(timid, at_any_cost=True)
            return self._report(timid, timid, start)
        if could_be_longer and self._asked.epochs is None and not is_trained:
            longer = min(max(_LONGER * best.epochs, budget.epochs_for(_UNTRIED_STEPS)), budget.longest)
            return self._report(replace(best, epochs=longer), best, start)
        return self._report(best, best, start)

    def _timid(self, first: Recipe, reason: str = "") -> Recipe:
        if (rate := self._job.problem.tasks[0].untried_rate) is not None:
            return replace(first, lr=self._asked.lr or rate)
        if reason and self._asked.lr is None:
            self._events.note(
                f"{reason}, so the model stays near its start. More samples, or --lr, would move it more."
            )
        rate = next(rate for samples, rate in _TIMID_RATES if self._samples < samples)
        return replace(first, lr=self._asked.lr or rate, epochs=self._asked.epochs or LEAST_EPOCHS)

    def _quality(self, recipe: Recipe) -> float:
        score = self._evidence[recipe].score
        return 0.0 if score is None else merit(self._job.problem.tasks, score, self._job.class_weights)[0]

    def _best_head(self, first: Recipe) -> Recipe:
        epochs = self._asked.epochs or self._budgets[True].epochs_for(_FIRST_STEPS)
        head = replace(first, epochs=epochs, head_only=True)
        self._try(head, at_any_cost=True)
        return self._climb(head, head)

    def _walk(self, first: Recipe, start: Recipe, promising: float) -> tuple[Recipe, bool]:
        """The best recipe found, and whether only the budget kept a longer one from being tried.

        It goes beyond rates only with a `promising` lead over the start, since more tries would in the end find luck.
        """
        self._try(first, at_any_cost=True)
        best = self._climb(first, start)
        lead = self._lead(best, start)
        if lead < promising or (lead < _LEAD and self._quality(start) >= _GOOD_ENOUGH):
            return best, False
        if self._asked.lr is None and self._asked.label_smoothing is None:
            smoothed = replace(best, label_smoothing=_SMOOTHING)
            if any(task.smooths for task in self._job.problem.tasks) and self._lead(smoothed, best) > _LEAD:
                best = smoothed
        if self._asked.epochs is not None or self._length < 1:
            return best, True
        while (longer := replace(best, epochs=min(_LONGER * best.epochs, self._budgets[False].longest))) != best:
            if self._try(longer) is None:
                return best, True
            if self._lead(longer, best) <= _LEAD:
                break
            best = longer
        return self._climb(best, start), False

    def _climb(self, recipe: Recipe, start: Recipe) -> Recipe:
        """Along the ladder of rates: up while that clearly helps, else down while it does no harm."""
        if self._asked.lr is not None:
            return recipe
        best = recipe
        higher = LADDER[LADDER.index(recipe.lr) + 1 :] if self._lead(recipe, start) >= 0 else ()
        for rate in higher:
            if self._lead(replace(best, lr=rate), best) <= _LEAD:
                break
            best = replace(best, lr=rate)
        if best != recipe:
            return best
        for rate in reversed(LADDER[: LADDER.index(recipe.lr)]):
            lower = replace(best, lr=rate)
            # A rate that harms the model must not be kept for want of budget.
            is_harmful = self._lead(best, start) < -_CLEAR_LEAD
            # A cut trial shows what a rate upsets sooner than what it learns, and a new head has far to go.
            is_flattered = bool(self._job.new_head) and self._length <= _FAIR_LENGTH and not recipe.head_only
            needed = _LEAD if is_flattered and best != recipe else 0
            if self._try(lower, at_any_cost=is_harmful) is None:
                break
            if self._lead(lower, best) <= needed and not is_harmful:
                break
            best = lower
        return best

    def _report(self, chosen: Recipe, tried: Recipe, start: Recipe) -> Choice:
        before, after = (self._evidence[recipe].score for recipe in (start, tried))
        if before is None or after is None:
            return Choice(chosen)
        training = self._job.data.training
        search = Search(
            trials=self._trials.count,
            steps=self._trials.steps,
            held_out_samples=sum(training.subset(held_out).sample_count for _, held_out in self._trials.folds),
            before=figures(before),
            after=figures(after),
        )
        return Choice(chosen, search)
