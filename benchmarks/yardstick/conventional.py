# /// script
# requires-python = ">=3.11"
# dependencies = ["faiss-cpu", "fastapi", "implicit", "lightgbm", "numpy", "polars",
#   "prometheus-client", "redis[hiredis]", "scipy", "uvicorn[standard]"]
# ///
"""The baseline: the same parts as Shortlist, joined carefully in the conventional way.

implicit ALS in FAISS, item kNN and popularity give about 300 candidates; packed item features
come from Redis in one MGET; LightGBM scores 200 trees; MMR picks the list. There is no pandas and
no per-candidate Redis call. It has only what the yardstick calls, and needs its --redis option.
"""

import argparse
import json
import os
import pickle
import sys
import uuid
from contextlib import asynccontextmanager
from pathlib import Path

# Thread pools are sized at import, and idle ones spin: one thread serves several times faster.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
if "serve" in sys.argv:
    os.environ["OMP_NUM_THREADS"] = "1"

import faiss
import lightgbm
import numpy as np
import polars as pl
import redis.asyncio
import scipy.sparse as sp
import uvicorn
from fastapi import FastAPI
from implicit.als import AlternatingLeastSquares
from implicit.nearest_neighbours import CosineRecommender
from prometheus_client import Histogram
from pydantic import BaseModel

HOME = Path(os.environ["SHORTLIST_HOME"])
SEEDS, PER_SOURCE, ALPHA, MMR_POOL, RELEVANCE = 50, 120, 4, 50, 0.9
WINDOWS_DAYS = (1, 3, 7, 14, 30, 90, 365)
TRAINING_USERS = 5000


class Sources:
    """Everything fitted nightly on a log of (user_id, row, second)."""

    def __init__(self, log: pl.DataFrame, item_count: int) -> None:
        pairs = log.select(pl.col("user_id").rank("dense") - 1, "row").unique().to_numpy().T
        shape = pairs[0].max() + 1, item_count
        matrix = sp.csr_matrix((np.ones(pairs.shape[1], np.float32), tuple(pairs)), shape=shape)
        self.als = AlternatingLeastSquares(64, 20, ALPHA, iterations=15, random_state=0)
        self.als.fit(matrix, show_progress=False)
        vectors = self.als.item_factors
        self.directions = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
        self.index = faiss.IndexHNSWFlat(64, 16, faiss.METRIC_INNER_PRODUCT)
        self.index.add(vectors)
        self.index.hnsw.efSearch = PER_SOURCE
        knn = CosineRecommender(K=100)
        knn.fit(matrix, show_progress=False)
        self.neighbours = knn.similarity.tocsr()
        rows, age = log["row"].to_numpy(), (log["second"].max() - log["second"].to_numpy()) / 86400
        counts = np.array([np.bincount(rows, age < days, item_count) for days in WINDOWS_DAYS])
        shares = counts / counts.sum(axis=1, keepdims=True)
        self.item_features = np.vstack([shares, shares[:-1] / (shares[1:] + 1e-7)]).T.astype("f4")
        self.popular = np.argsort(-counts[2])[:PER_SOURCE]

    def retrieve(self, history: np.ndarray, repeats: bool) -> tuple[np.ndarray, np.ndarray]:
        """Candidate rows and their user-item features. `history` is newest first."""
        seeds = np.unique(history[:SEEDS]).astype(np.int32)
        shape = 1, len(self.directions)
        taste = sp.csr_matrix((np.ones(len(seeds), np.float32), seeds, [0, len(seeds)]), shape)
        user = self.als.recalculate_user(0, taste)
        nearest = self.index.search(user[None], PER_SOURCE)[1][0]
        related = taste @ self.neighbours
        strongest = related.indices[np.argsort(-related.data)[:PER_SOURCE]]
        rows = np.unique(np.concatenate([nearest[nearest >= 0], strongest, self.popular]))
        rows = np.union1d(rows, seeds) if repeats else np.setdiff1d(rows, history)
        scores = [self.als.item_factors[rows] @ user, related.toarray()[0, rows]]
        ranks = [np.argsort(np.argsort(-score)) for score in scores]
        times_taken = np.bincount(history, minlength=shape[1])[rows]
        return rows, np.column_stack(
            [*scores, *ranks, times_taken, np.full(len(rows), len(history))]
        )

    def diversify(self, rows: np.ndarray, scores: np.ndarray, limit: int) -> list[int]:
        pool = np.argsort(-scores)[:MMR_POOL]
        relevance = (scores[pool] - scores[pool].min()) / (np.ptp(scores[pool]) + 1e-9)
        similarity = self.directions[rows[pool]] @ self.directions[rows[pool]].T
        closest, picked = np.zeros(len(pool)), []
        for _ in range(min(limit, len(pool))):
            choice = np.argmax(RELEVANCE * relevance - (1 - RELEVANCE) * closest)
            picked.append(pool[choice])
            relevance[choice] = -np.inf
            closest = np.maximum(closest, similarity[choice])
        return picked


def histories(log: pl.DataFrame) -> dict[str, list[int]]:
    return dict(log.group_by("user_id").agg(pl.col("row").reverse()).iter_rows())


def train() -> None:
    log = pl.read_parquet(HOME / "events.parquet").filter(pl.col("event") != "return")
    items = log["item_id"].unique().sort().to_list()
    log = log.sort("timestamp").with_columns(
        row=pl.col("item_id").rank("dense") - 1, second=pl.col("timestamp").dt.epoch("s")
    )
    early, late = log.head(len(log) * 9 // 10), log.slice(len(log) * 9 // 10)
    sources, known, rankers = Sources(early, len(items)), histories(early), {}
    for repeats in (False, True):
        features, labels = [], []
        for user, taken in sorted(histories(late).items())[:TRAINING_USERS]:
            rows, pair = sources.retrieve(np.array(known.get(user, []), int), repeats)
            features.append(np.hstack([pair, sources.item_features[rows]]))
            labels.append(np.isin(rows, taken))
        groups = [len(label) for label in labels]
        data = lightgbm.Dataset(np.vstack(features), np.concatenate(labels), group=groups)
        settings = {"objective": "lambdarank", "learning_rate": 0.05, "verbose": -1}
        rankers[repeats] = lightgbm.train(settings | {"min_data_in_leaf": 100}, data, 200)
    model = Sources(log, len(items)), rankers, items, histories(log)
    (HOME / "model.pickle").write_bytes(pickle.dumps(model))


class Request(BaseModel):
    user_id: str
    surface: str = "home"
    limit: int = 10


class Item(BaseModel):
    item_id: str
    score: float


class Reply(BaseModel):
    request_id: str
    tier: str = "ranker"
    model_version: str = "1"
    items: list[Item]


class Event(BaseModel):
    user_id: str
    item_id: str
    event: str


class Events(BaseModel):
    events: list[Event]


def serve(port: int) -> None:
    sources, rankers, items, known = pickle.loads((HOME / "model.pickle").read_bytes())
    row_of = {item: row for row, item in enumerate(items)}
    latency = Histogram("request_seconds", "Time to recommend")
    store = redis.asyncio.from_url(os.environ["SHORTLIST_REDIS_URL"])

    @asynccontextmanager
    async def lifespan(_: FastAPI):
        await store.mset({f"i:{row}": f.tobytes() for row, f in enumerate(sources.item_features)})
        await store.mset(
            {f"u:{user}": np.int32(rows[::-1]).tobytes() for user, rows in known.items()}
        )
        yield

    app = FastAPI(lifespan=lifespan)
    app.get("/readyz")(lambda: {})  # noqa: PIE807 (FastAPI reads the signature)
    # New items wait for the next training.
    app.post("/v1/items")(lambda: {})  # noqa: PIE807

    @app.post("/v1/events")
    async def record(batch: Events) -> dict:
        pipeline = store.pipeline(transaction=False)
        for event in batch.events:
            pipeline.xadd("events", {"event": event.model_dump_json()})
            if event.item_id in row_of and event.event != "return":
                pipeline.append(f"u:{event.user_id}", np.int32(row_of[event.item_id]).tobytes())
        await pipeline.execute()
        return {"accepted": len(batch.events)}

    @app.post("/v1/recommend")
    async def recommend(request: Request) -> Reply:
        with latency.time():
            history = np.frombuffer(await store.get(f"u:{request.user_id}") or b"", np.int32)[::-1]
            repeats = request.surface == "reorder"
            rows, pair = sources.retrieve(history, repeats)
            packed = await store.mget([f"i:{row}" for row in rows.tolist()])
            stored = np.frombuffer(b"".join(packed), np.float32).reshape(len(rows), -1)
            scores = rankers[repeats].predict(np.hstack([pair, stored]), num_threads=1)
            picked = sources.diversify(rows, scores, request.limit)
            chosen = [Item(item_id=items[rows[index]], score=scores[index]) for index in picked]
            served = json.dumps([item.item_id for item in chosen])
            await store.xadd("served", {"user": request.user_id, "items": served}, maxlen=100_000)
            return Reply(request_id=uuid.uuid4().hex, items=chosen)

    uvicorn.run(app, host="127.0.0.1", port=port, log_level="warning")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verb", choices=["import", "train", "serve"])
    parser.add_argument("--events")
    parser.add_argument("--port", type=int)
    args, _ = parser.parse_known_args()
    if args.verb == "import":
        HOME.mkdir(parents=True, exist_ok=True)
        pl.read_parquet(args.events).write_parquet(HOME / "events.parquet")
    elif args.verb == "train":
        train()
    else:
        serve(args.port)


if __name__ == "__main__":
    main()
