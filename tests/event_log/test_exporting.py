import tempfile
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from event_log.exporting import export_events
from event_log.log import EventLog
from shortlist.errors import ShortlistError
from tests.event_log.shop import Shop, utc

AWKWARD = [
    "007",
    "7",
    "NA",
    "NULL",
    "1e5",
    " ",
    "a,b",
    '"',
    "a\nb",
    "a\r",
    "=1",
    "'=1",
    "商品",
    "user_id",
]
ids = st.sampled_from(AWKWARD) | st.text(min_size=1, max_size=4)
numbers = st.none() | st.sampled_from([1.234, 0.1]) | st.floats(0, 1e15)
times = st.just(utc("2026-03-01")) | st.datetimes(
    datetime(1970, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC)
)
details = st.fixed_dictionaries(
    {
        "item_id": ids,
        "event": st.sampled_from(["view", "purchase", "View", "order", "-x"]),
        "timestamp": times,
        "value": numbers,
        "quantity": numbers,
        "position": st.none() | st.integers(1, 500),
        "context": st.sampled_from([None, "{}", '{"region":"de, \\"x\\""}']),
        **dict.fromkeys(("order_id", "event_id", "request_id", "query"), st.none() | ids),
    }
)
visitors = ids.flatmap(
    lambda id_: st.sampled_from([{"user_id": id_}, {"user_id": None, "anonymous_id": id_}])
)
events = st.lists(st.builds(lambda who, what: who | what, visitors, details), max_size=6)


def new_shop(folder):
    return Shop(EventLog(Path(folder) / "log"), Path(folder))


@pytest.mark.parametrize("ending", ["csv", "tsv.gz", "jsonl", "parquet"])
@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(live=events, filed=events)
def test_an_export_gives_the_same_log_and_a_second_import_changes_nothing(ending, live, filed):
    with tempfile.TemporaryDirectory() as here, tempfile.TemporaryDirectory() as there:
        shop, copy = new_shop(here), new_shop(there)
        path = shop.folder / f"events.{ending}"
        copy.send(*filed, *live[:2])
        export_events(copy.log.view(), path)
        shop.send(*live, *live[:1], {})
        if filed or live:
            shop.load(path)
        expected = Counter(shop.events())

        assert export_events(shop.log.view(), path) == expected.total()
        assert shop.load(path).import_id is None
        fresh = new_shop(copy.folder / "fresh")
        fresh.load(path)
        assert Counter(fresh.events()) == expected
        assert fresh.load(path).import_id is None


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(rows=st.lists(st.tuples(ids, ids, times, st.none() | ids), min_size=1, max_size=8))
def test_importing_a_file_twice_changes_nothing(rows):
    frame = pl.DataFrame(rows, ["customer", "sku", "date", "invoice"], orient="row")
    files = {"events": frame.write_csv(), "items": frame.select("sku", note="customer").write_csv()}
    with tempfile.TemporaryDirectory() as folder:
        shop = new_shop(folder)
        shop.load(**files, skip_bad_rows=True)
        before = shop.events(), shop.log.changes("items").rows(), shop.log.revision
        shop.load(**files, skip_bad_rows=True)
        assert (shop.events(), shop.log.changes("items").rows(), shop.log.revision) == before


def test_a_csv_has_raw_ids_and_utc_times_and_no_query_that_runs_as_a_formula(shop):
    shop.send({"user_id": "007", "item_id": "-a", "query": "=SUM(A1)"})
    export_events(shop.log.view(), path := shop.folder / "out.csv")
    row = pl.read_csv(path, infer_schema=False).select("user_id", "item_id", "timestamp", "query")
    assert row.rows() == [("007", "-a", "2026-03-01T00:00:00Z", "'=SUM(A1)")]


def test_an_unknown_ending_is_refused(shop):
    with pytest.raises(ShortlistError, match=r"must end in \.csv"):
        export_events(shop.log.view(), shop.folder / "out.xlsx")
