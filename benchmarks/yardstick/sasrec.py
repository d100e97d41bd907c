"""Add RecTools' SASRec to DATASET/peers.json.

RecTools pins NumPy 1, so give it an environment of its own:
pip install torch 'rectools[torch]' polars irspack 'setuptools<80' 'pyarrow<21'

It trains on histories cut into windows, for a fixed time, and reads each user's latest items
at question time.
"""

import sys
from pathlib import Path

import polars as pl
import protocol
from peers import Trial, record
from pytorch_lightning import Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel

WINDOW = 50
MINUTES = 6


def as_dataset(rows: pl.DataFrame) -> Dataset:
    order = pl.from_epoch(pl.int_range(pl.len()))
    return Dataset.construct(
        rows.select("user_id", "item_id", weight=1.0, datetime=order).to_pandas()
    )


def trainer() -> Trainer:
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return Trainer(
        max_time={"minutes": MINUTES}, max_epochs=200, enable_model_summary=False, **quiet
    )


def main() -> None:
    for dataset in map(Path, sys.argv[1:]):
        seed_everything(0)
        events = protocol.read_events(dataset)
        trials = [Trial(events, s, protocol.TEST_WINDOW) for s in protocol.surfaces(events)]
        window = pl.int_range(pl.len(), 0, -1).over("user_id") // (WINDOW + 1)
        model = SASRecModel(
            n_factors=64, n_heads=2, session_max_len=WINDOW, lr=3e-3, batch_size=64,
            get_trainer_func=trainer,
        )  # fmt: skip
        past = trials[0].past.with_columns(user_id=pl.format("{}/{}", "user_id", window))
        model.fit(as_dataset(past))
        for trial in trials:
            pairs = [(n, item) for n, q in enumerate(trial.asked) for item in q.history]
            known = as_dataset(pl.DataFrame(pairs, ["user_id", "item_id"], orient="row"))
            ranked = model.recommend(
                known.user_id_map.external_ids, known, protocol.K,
                filter_viewed=trial.surface == "home", on_unsupported_targets="ignore",
            ).groupby("user_id")["item_id"].agg(list)  # fmt: skip
            trial.fallback = trial.trending(half_life_days=2)
            result = trial.score([ranked.get(n, []) for n in range(len(trial.asked))])
            record(
                dataset, trial.surface, "SASRec (RecTools)", result | {"tuned": f"{MINUTES} min"}
            )


if __name__ == "__main__":
    main()
