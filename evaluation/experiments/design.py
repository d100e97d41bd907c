"""What an experiment set out to compare: from the config, or else from the log."""

from dataclasses import dataclass
from typing import Literal, Self

import polars as pl

from evaluation.experiments.metrics import CREDITS, METRICS
from pipeline.experiments import Experiment
from rerank.spelling import unknown

Role = Literal["primary", "guardrail", "secondary"]


@dataclass(frozen=True)
class Design:
    kind: str
    variants: list[str]
    """The control comes first."""
    shares: list[float] | None
    """None if the config no longer tells them."""
    roles: dict[str, Role]
    """By metric, the primary one first. Under interleaving, by kind of credit."""
    notes: list[str]

    @property
    def primary(self) -> str:
        return next(iter(self.roles))

    @property
    def is_interleaved(self) -> bool:
        return self.kind == "interleave"

    @classmethod
    def of(
        cls,
        settings: Experiment | None,
        lists: pl.LazyFrame | None = None,
        primary: str | None = None,
        control: str | None = None,
    ) -> Self:
        """`lists` are the experiment's served ones. `primary` and `control` overrule the config."""
        assigned, teams = _logged_variants(lists)
        usual = settings or Experiment.model_construct()
        kind = "interleave" if teams and not assigned else "ab" if assigned else usual.kind
        planned = {name: each.share for name, each in settings.variants.items()} if settings else {}
        logged = sorted(assigned or teams, key=lambda name: (name != "control", name))
        variants = list(dict.fromkeys([*planned, *logged]))
        if control is not None and control not in variants:
            raise unknown("variant", control, variants)
        if primary is not None and primary not in METRICS:
            raise unknown("metric", primary, METRICS)
        variants.sort(key=lambda name: name != control)
        notes = []
        if settings is None:
            notes.append(
                f"It is no longer in the config, so {variants[0]} is taken as the control "
                "(--control), and the metrics are the usual ones (--primary)."
            )
        shares = None
        if kind == "interleave":
            shares = [1 / len(variants)] * len(variants)
        elif planned.keys() == set(variants):
            shares = [planned[name] / sum(planned.values()) for name in variants]
        else:
            notes.append("The config lacks a variant's share, so the sample ratio is not checked.")
        roles: dict[str, Role] = {primary or usual.primary: "primary"}
        for name in (*usual.guardrails, usual.primary, *usual.secondary):
            roles.setdefault(name, "guardrail" if name in usual.guardrails else "secondary")
        if kind == "interleave":
            roles = _as_credit(roles, notes)
        return cls(kind, variants, shares, roles, notes)


def _logged_variants(lists: pl.LazyFrame | None) -> tuple[list[str], list[str]]:
    if lists is None:
        return [], []
    assigned, teams = (
        names.drop_nulls().unique().collect(engine="streaming").to_series()
        for names in (lists.select("variant"), lists.select("teams").explode("teams"))
    )
    return assigned.to_list(), teams.to_list()


def _as_credit(roles: dict[str, Role], notes: list[str]) -> dict[str, Role]:
    if unmeasured := [name for name in roles if name not in CREDITS]:
        notes.append(f"Interleaving cannot measure {', '.join(unmeasured)}; an A/B test can.")
    credited: dict[str, Role] = {CREDITS.get(next(iter(roles)), "clicks"): "primary"}
    for name, role in roles.items():
        if name in CREDITS:
            credited.setdefault(CREDITS[name], role)
    return credited
