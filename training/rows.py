"""The ranker's training rows: each question's retrieved candidates, with features and labels."""

from dataclasses import dataclass, field

import numpy as np

from retrieval.traits import Traits
from training.asking import Asked, Asker
from training.questions import LATER_CREDIT, Question

TOP_LABEL = 20
NEGATIVES = 40
# On `similar`, an answer that shares no word or category with the seed earns this much.
UNLIKE_CREDIT = 0.25


@dataclass
class Group:
    """One question's rows."""

    features: np.ndarray
    """`[candidate, feature]`."""
    labels: np.ndarray
    user: int
    weight: float


@dataclass
class Rows:
    """One intent's groups. A question whose answers were all missed has none, as it teaches
    nothing; adding them would teach that an item with no source's score is the right one.
    """

    names: list[str]
    directions: list[int]
    owners: list[str]
    groups: list[Group] = field(default_factory=list)


def group_of(
    asker: Asker, question: Question, rng: np.random.Generator, negatives: int = NEGATIVES
) -> Group | None:
    asked = asker.ask(question)
    candidates = asker.scorer.retrieve(asked.query, asked.allowed)
    labels = _labels(asker, question, asked, candidates.rows)
    kept = labels > 0
    if len(question.echoes):
        echoed = np.isin(candidates.rows, asker.rows_of(question.echoes))
        kept &= ~echoed
    else:
        echoed = np.zeros_like(kept)
    if not kept.any() or kept.all():
        return None
    kept[rng.permutation(np.flatnonzero((labels == 0) & ~echoed))[:negatives]] = True
    features = asker.scorer.features(asked.query, candidates).T[kept]
    return Group(features, labels[kept], question.user, question.weight)


def _labels(asker: Asker, question: Question, asked: Asked, rows: np.ndarray) -> np.ndarray:
    """Graded by the square root of the event's weight, against the log's heaviest type."""
    timeline = asker.replay.timeline
    events = np.concatenate([question.answers, question.later])
    credits = np.sqrt(timeline.weights[events] / timeline.heaviest)
    answers = asked.answers
    if len(question.later):
        answers = np.concatenate([answers, asker.rows_of(question.later)])
        # A click that led to a purchase is worth the purchase.
        credits[len(asked.answers) :][~np.isin(answers, asked.answers)[len(asked.answers) :]] *= (
            LATER_CREDIT
        )
    labels = ((rows[:, None] == answers) * credits).max(axis=1, initial=0)
    if question.intent == "similar" and len(asked.query.anchors):
        labels *= _likeness(asker.scorer.items.traits, asked.query.anchors[0], rows)
    return np.ceil(TOP_LABEL * labels).astype(np.int8)


def _likeness(traits: Traits, seed: int, rows: np.ndarray) -> np.ndarray:
    shared = (traits.tokens[rows][:, :, None] == traits.tokens[seed]) @ traits.token_weights[seed]
    cosines = (shared * traits.token_weights[rows]).sum(axis=1)
    return np.minimum(UNLIKE_CREDIT + 2 * cosines, 1)
