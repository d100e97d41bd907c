"""Keeping text from running as a formula when a CSV file is opened in a spreadsheet."""

import polars as pl

_NUMBER = r"^[+-]\d+([.,]\d+)?$"
# Text that already starts with the guard gets another, so that taking one off is exact.
_GUARDED = r"^'*[=+\-@\t\r]"


def guarded(text: pl.Expr) -> pl.Expr:
    risky = text.str.contains(_GUARDED) & ~text.str.strip_chars_start("'").str.contains(_NUMBER)
    return pl.when(risky).then("'" + text).otherwise(text).name.keep()


def unguarded(text: pl.Expr) -> pl.Expr:
    inner = text.str.strip_prefix("'")
    return pl.when(guarded(inner) == text).then(inner).otherwise(text).name.keep()
