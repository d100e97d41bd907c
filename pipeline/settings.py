"""The config's surfaces, restrictions and time budget."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, StringConstraints, ValidationError, field_validator
from pydantic_core import InitErrorDetails

from feature_store.catalogue import Catalogue
from rerank.conditions import type_clash
from rerank.filters import ID_ATTRIBUTES, Filter, Test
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
        """A line for each attribute that no item has, and each value that cannot match its own."""
        columns = catalogue.columns
        known = {*columns, *ID_ATTRIBUTES}
        uses = list(_attributes_in([self.restrictions, *self.surfaces.values()]))
        doubts = [
            f"No item has an attribute that the config names. {unknown('attribute', name, known)}"
            for name in sorted({name for name, _ in uses} - known)
            if catalogue.variant_count
        ]
        clashes = {
            type_clash(test, test.values, columns[name].types)
            for name, test in uses
            if test and name in columns
        }
        return doubts + [f"In the config, {clash}." for clash in sorted(filter(None, clashes))]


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


def _attributes_in(setting: Any) -> Iterator[tuple[str, Test | None]]:
    if isinstance(setting, Filter):
        yield from ((test.attribute, test) for test in setting.tests)
    elif isinstance(setting, Section):
        for name, value in setting:
            yield from [(value, None)] if name == "attribute" else _attributes_in(value)
    elif isinstance(setting, list):
        for each in setting:
            yield from _attributes_in(each)


def _set_fields(section: Section) -> dict[str, Any]:
    return {name: getattr(section, name) for name in section.model_fields_set}
