"""The config's surfaces, restrictions and time budget."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, StringConstraints, ValidationError, field_validator
from pydantic_core import InitErrorDetails

from feature_store.catalogue import Catalogue
from rerank.filters import ID_ATTRIBUTES, Filter
from rerank.policy import Controls
from rerank.rules.restrictions import Restriction
from rerank.section import Section
from rerank.seen import SeenPolicy
from rerank.spelling import unknown

Intent = Literal["home", "reorder", "similar", "cart", "email"]
INTENTS: tuple[Intent, ...] = get_args(Intent)
SurfaceName = Annotated[str, StringConstraints(pattern=r"^[\w.-]{1,64}$")]


class Surface(Controls):
    """A place that shows lists. What it leaves unset comes from the built-in one it is `from`."""

    intent: Intent = Field(default="home", alias="from")
    sources: list[str] | None = Field(
        default=None, min_length=1, description="By default, all that suit."
    )
    ranker: Literal["trees", "fusion"] = "trees"

    def under(self, changes: "Surface") -> "Surface":
        seen = self.seen.model_dump() | _set_fields(changes.seen)
        return self.model_copy(update=_set_fields(changes) | {"seen": SeenPolicy(**seen)})


# The events that keep an item off each built-in surface, where that is not all of them.
_SEEN_EVENTS: dict[str, list[str]] = {"reorder": [], "similar": ["purchase"], "cart": []}


class PipelineSettings(Section):
    time_budget_ms: float = Field(
        default=100, gt=0, description="After this, a request skips stages."
    )
    restrictions: list[Restriction] = Field(default_factory=list)
    surfaces: dict[SurfaceName, Surface] = Field(default_factory=dict)

    @field_validator("surfaces")
    @classmethod
    def _fit_built_in_ones(cls, surfaces: dict[str, Surface]) -> dict[str, Surface]:
        for name, surface in surfaces.items():
            if not (cause := _misfit(name, surface)):
                continue
            # A nested error keeps the surface's name in the location, and so gives its line.
            fault = InitErrorDetails(
                type="value_error", loc=(name,), input=name, ctx={"error": ValueError(cause)}
            )
            raise ValidationError.from_exception_data(cls.__name__, [fault])
        return surfaces

    def all_surfaces(self) -> dict[str, Surface]:
        """The built-in surfaces as configured, and the user's own with what they inherit."""
        surfaces: dict[str, Surface] = {}
        for intent in INTENTS:
            seen = SeenPolicy(events=_SEEN_EVENTS.get(intent))
            built_in = Surface.model_validate({"from": intent, "seen": seen})
            surfaces[intent] = built_in.under(self.surfaces.get(intent, Surface.model_validate({})))
        for name, own in self.surfaces.items():
            surfaces.setdefault(name, surfaces[own.intent].under(own))
        return surfaces

    def doubts(self, catalogue: Catalogue) -> list[str]:
        """A line for each attribute that is named here and that no item has: perhaps a typo."""
        known = {*catalogue.columns, *ID_ATTRIBUTES}
        names = set(_attributes_in([self.restrictions, *self.surfaces.values()]))
        return [
            f"No item has an attribute that the config names. {unknown('attribute', name, known)}"
            for name in sorted(names - known)
            if catalogue.variant_count
        ]


def _misfit(name: str, surface: Surface) -> str | None:
    has_from = "intent" in surface.model_fields_set
    if name in INTENTS and has_from and surface.intent != name:
        return "a built-in surface takes no `from`; give yours another name"
    if name not in INTENTS and not has_from:
        return f"a surface of your own needs `from`, one of {', '.join(INTENTS)}"
    if surface.sources:
        from retrieval.table import PLANS  # Here, so that most configs load without FAISS.

        plan = PLANS[surface.intent if has_from else name]
        if strangers := [source for source in surface.sources if source not in plan]:
            return str(unknown("source", strangers[0], plan))
    return None


def _attributes_in(setting: Any) -> Iterator[str]:
    if isinstance(setting, Filter):
        yield from (test.attribute for test in setting.tests)
    elif isinstance(setting, Section):
        for name, value in setting:
            yield from [value] if name == "attribute" else _attributes_in(value)
    elif isinstance(setting, list):
        for each in setting:
            yield from _attributes_in(each)


def _set_fields(section: Section) -> dict[str, Any]:
    return {name: getattr(section, name) for name in section.model_fields_set}
