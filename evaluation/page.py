"""A report as one HTML page that needs no other file, and no script."""

import math

from jinja2 import Environment, PackageLoader, StrictUndefined

from evaluation import tables
from evaluation.tables import Report


def render_page(report: Report) -> str:
    environment = Environment(
        loader=PackageLoader("evaluation"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(tables=tables, log10=math.log10, axis_end=axis_end)
    return environment.get_template("report.html").render(report=report)


def axis_end(largest: float) -> float:
    """A round number, no smaller than `largest`, whose quarters are round too."""
    unit = 10 ** math.floor(math.log10(max(largest, 1e-3)))
    return next(step * unit for step in (1, 1.2, 1.6, 2, 4, 6, 8, 10) if step * unit >= largest)
