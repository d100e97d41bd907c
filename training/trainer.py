"""From a log to a model: choose sources, replay folds, fit rankers, and refit on everything."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pipeline.model import Model
from ranking.ranker import Ranker
from retrieval.recipe import Recipe
from retrieval.table import PLANS, Plan
from shortlist.errors import ShortlistError
from training import boosting
from training.fitting import fit_model
from training.folds import collect_rows, fold_edges
from training.questions import Questions
from training.replay import Replay
from training.selection import Verdict
from training.settings import TrainingSettings
from training.timeline import Timeline

QUESTIONS = {"home": 16_000, "reorder": 8000, "similar": 2500, "cart": 2500, "email": 2500}
# The latest events are kept back to judge the model on: this many, within these shares of the log.
JUDGED_EVENTS, JUDGED_SHARES = 10_000, (0.03, 0.1)


@dataclass
class Trainer:
    """Call `fit_rankers`, then `model_at` for the model to judge, then for the one to serve."""

    timeline: Timeline
    settings: TrainingSettings = field(default_factory=TrainingSettings)
    progress: Callable[[str], None] = lambda step: None
    tune_minutes: float = 0

    def __post_init__(self) -> None:
        if not (self.timeline.weights > 0).any():
            raise ShortlistError(
                "There are no events to learn from. Add some with `shortlist import --events FILE`.",
                code="no_events",
            )
        self.questions = Questions(self.timeline)
        final = Replay(self.timeline)
        final.advance(np.inf)
        self.recipe = Recipe.choose(final.mirror.catalogue)
        self.plans: dict[str, Plan] = PLANS
        self.rankers: dict[str, Ranker] = {}
        self.verdicts: list[Verdict] = []
        self.notes = [
            f"The config has no event type {name!r}, so it counts as weak interest."
            for name in self.timeline.event_names
            if not self.timeline.event_types.is_known(name)
        ]
        self.replay = Replay(self.timeline)

    def judging_cut(self) -> float:
        """The time from which events are kept back, or infinity if too few come before it."""
        times = self.timeline.times[self.timeline.weights > 0]
        share = np.clip(JUDGED_EVENTS / len(times), *JUDGED_SHARES)
        cut = times[int((1 - share) * len(times))]
        return float(cut) if cut > times[0] else np.inf

    def fit_rankers(self, until: float) -> None:
        """Learns only from events before `until`."""
        seed, edges = self.settings.seed, fold_edges(self.timeline, until)
        self.progress("Replaying the log")
        rows = collect_rows(self.replay, self.questions, edges, self._fit, QUESTIONS, seed)
        if rows:
            self.plans = self._fitted_plans
        for intent in PLANS:
            if intent in rows and boosting.has_enough(rows[intent]):
                self.progress(f"Fitting the {intent} ranker")
                self.rankers[intent] = boosting.fit_ranker(rows.pop(intent), seed)
        if without := [intent for intent in PLANS if intent not in self.rankers]:
            self.notes.append(
                f"Too little data for a ranker on {', '.join(without)}: "
                "those lists come in the sources' order, with the tier `fusion`."
            )

    def model_at(self, seconds: float) -> Model:
        """The rankers, over sources fitted on the events before this time. Moves `replay` there."""
        self.progress("Fitting sources")
        self.replay.advance(seconds)
        model = self._fit(self.replay)
        model.rankers = self.rankers
        return model

    def _fit(self, replay: Replay) -> Model:
        model = fit_model(replay, self.plans, self.recipe, self.settings.seed)
        self._fitted_plans = model.plans
        return model


def train_model(timeline: Timeline, settings: TrainingSettings | None = None) -> Model:
    """A model of the whole log, neither judged nor stored."""
    trainer = Trainer(timeline, settings or TrainingSettings())
    trainer.fit_rankers(np.inf)
    return trainer.model_at(np.inf)
