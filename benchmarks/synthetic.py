"""A seeded shop of any size, as events.parquet and items.parquet.

    python -m benchmarks.synthetic FOLDER --items 100000 --users 100000 --events 2000000

Items and users follow Zipf's law, yet nearly all of them have events. Items fall into niches, and
a user returns to a few. A visit views some items, mostly of one niche, and may end in an order.
"""

import argparse
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

END = int(datetime(2026, 12, 1, tzinfo=UTC).timestamp())
SPAN_S = 180 * 86_400
ITEM_SKEW, USER_SKEW = 0.9, 0.6
ITEMS_A_NICHE, ITEMS_A_BRAND, CATEGORIES, WORDS = 200, 100, 200, 5000
TASTES = (0.5, 0.25, 0.1, 0.15)
"""How often a visit is to each of the user's three niches, and to any other."""
VIEWS_A_VISIT, STRAY_VIEWS, CARTED, BOUGHT = 3.5, 0.2, 0.12, 0.5


def write_shop(folder: Path, items: int, users: int, events: int, seed: int = 0) -> list[str]:
    """Writes the two files, and returns the options with which `shortlist import` takes them.

    Ids are `item-N` and `user-N`, from 0, and say nothing of popularity.
    """
    random = np.random.default_rng(seed)
    niches = random.integers(max(items // ITEMS_A_NICHE, 5), size=items)
    catalogue = _catalogue(niches, random)
    log = _events(_views(niches, users, events, random), catalogue["price"], events, random)
    folder.mkdir(parents=True, exist_ok=True)
    catalogue.write_parquet(folder / "items.parquet")
    log.sink_parquet(folder / "events.parquet")
    return ["--events", str(folder / "events.parquet"), "--items", str(folder / "items.parquet")]


def _zipf(count: int, skew: float, random: np.random.Generator) -> np.ndarray:
    """Shares that sum to 1, in random order. The offset flattens the very top, as in real logs."""
    weights = (random.permutation(count) + 10.0) ** -skew
    return weights / weights.sum()


def _catalogue(niches: np.ndarray, random: np.random.Generator) -> pl.DataFrame:
    count = len(niches)
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
    words = pl.Series(["".join(word) for word in random.choice(syllables, (WORDS, 3))])
    own_words = random.choice(WORDS, (2, count), p=_zipf(WORDS, 1.0, random))
    brands = (niches * 2 + random.geometric(0.4, count)) % max(count // ITEMS_A_BRAND, 10)
    usual_prices = random.normal(3.2, 0.8, niches.max() + 1)
    return pl.DataFrame(
        {
            "niche": niches,
            "kind": words[niches % WORDS],
            "first": words[own_words[0]],
            "second": words[own_words[1]],
            "brand": brands,
            "price": np.exp(random.normal(usual_prices[niches], 0.4)).round(2),
        }
    ).select(
        item_id=pl.format("item-{}", pl.row_index()),
        title=pl.concat_str("first", "second", "kind", separator=" ").str.to_titlecase(),
        category=pl.format("category-{}", pl.col("niche") % CATEGORIES),
        brand=pl.format("brand-{}", "brand"),
        price="price",
    )


def _views(niches: np.ndarray, users: int, count: int, random: np.random.Generator) -> pl.DataFrame:
    """Whole visits, with about as many views as make `count` events, and rather more than less."""
    visits = int(count / VIEWS_A_VISIT / (1 + CARTED + CARTED * BOUGHT) * 1.005) + 100
    visitors = np.repeat(
        np.arange(users), random.multinomial(visits, _zipf(users, USER_SKEW, random))
    )
    newcomers = min(users, visits // 2)
    visitors[random.choice(visits, newcomers, replace=False)] = np.arange(newcomers)
    random.shuffle(visitors)

    # Laid end to end by niche, the items' shares fill [0, 1), and a niche is an interval of it.
    by_niche = np.argsort(niches, kind="stable")
    ends = _zipf(len(niches), ITEM_SKEW, random)[by_niche].cumsum()
    edges = np.r_[0, ends][np.searchsorted(niches[by_niche], np.arange(niches.max() + 2))]
    tastes = random.choice(len(TASTES), visits, p=TASTES)
    liked = random.random((users, len(TASTES)))[visitors, tastes]
    liked = np.where(tastes == len(TASTES) - 1, random.random(visits), liked)
    visited = np.searchsorted(edges, liked * edges[-1], side="right") - 1

    visit = np.repeat(np.arange(visits), random.geometric(1 / VIEWS_A_VISIT, visits))
    points = random.random(len(visit))
    within = edges[visited][visit] + points * np.diff(edges)[visited][visit]
    points = np.where(random.random(len(visit)) < STRAY_VIEWS, points, within)
    starts = np.sort(random.integers(END - SPAN_S, END, visits))
    return pl.DataFrame(
        {
            "visit": visit,
            "user": visitors[visit],
            "item": by_niche[np.searchsorted(ends[:-1], points)],
            "time": starts[visit] + 60 * (np.arange(len(visit)) - np.searchsorted(visit, visit)),
        }
    )


def _events(
    views: pl.DataFrame, prices: pl.Series, count: int, random: np.random.Generator
) -> pl.LazyFrame:
    """The latest `count` of the views, and of the carts and purchases that follow some."""
    draws = random.random(len(views))
    carts, purchases = views.filter(draws < CARTED), views.filter(draws < CARTED * BOUGHT)
    steps = {
        "view": views,
        "add_to_cart": carts.with_columns(pl.col("time") + 20),
        "purchase": purchases.with_columns(pl.col("time").max().over("visit") + 200),
    }
    kinds = pl.Enum(list(steps))
    log = pl.concat(step.with_columns(event=pl.lit(name, kinds)) for name, step in steps.items())
    if_bought = pl.when(pl.col("event") == "purchase").then
    log = log.sort("time", maintain_order=True).tail(count)
    return (
        log.with_columns(price=prices[log["item"]])
        .lazy()
        .select(
            user_id=pl.format("user-{}", "user"),
            item_id=pl.format("item-{}", "item"),
            event=pl.col("event").cast(pl.String),
            timestamp=pl.from_epoch("time"),
            value=if_bought("price"),
            order_id=if_bought(pl.format("order-{}", "visit")),
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--users", type=int, default=100_000)
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--seed", type=int, default=0)
    write_shop(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
