"""Drives a recommendation service from outside, through its command line and HTTP."""

import os
import shlex
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import polars as pl

API_KEY = "yardstick-0123456789abcdef0123456789abcdef"
WEEK = 7 * 86400
START_TIMEOUT_S = 180


@dataclass(frozen=True)
class Service:
    url: str
    client: httpx.Client
    import_s: float
    train_s: float

    def post(self, path: str, body: dict) -> dict:
        response = self.client.post(path, json=body)
        if response.is_error:
            raise RuntimeError(
                f"POST {path} answered {response.status_code}: {response.text[:300]}"
            )
        return response.json()


def weeks_to_present(events: pl.DataFrame) -> int:
    """Seconds to add, in whole weeks, so that the log ends within the last seven days."""
    return (int(time.time()) - events["second"][-1]) // WEEK * WEEK


def shifted(events: pl.DataFrame, seconds: int) -> pl.DataFrame:
    timestamp = pl.from_epoch(pl.col("second") + seconds).dt.replace_time_zone("UTC")
    kept = [name for name in ("user_id", "item_id", "event", "value") if name in events.columns]
    return events.select(*kept, timestamp=timestamp)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def redis_server(folder: Path) -> Iterator[str]:
    """A private, persistent redis-server on loopback; yields its URL."""
    port = free_port()
    options = f"--bind 127.0.0.1 --port {port} --appendonly yes --dir".split()
    with subprocess.Popen(["redis-server", *options, folder], stdout=subprocess.DEVNULL) as server:
        try:
            time.sleep(0.5)
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.kill()


@contextmanager
def running(command: str, dataset: Path, events: pl.DataFrame, redis: bool) -> Iterator[Service]:
    """Import `events` with their items and users, train, and serve with one worker, on defaults."""
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        program, home = shlex.split(command), Path(scratch)
        env = os.environ | {"SHORTLIST_HOME": str(home / "home"), "SHORTLIST_API_KEY": API_KEY}
        if redis:
            env["SHORTLIST_REDIS_URL"] = stack.enter_context(redis_server(home))

        def timed(*arguments: str | Path) -> float:
            start = time.perf_counter()
            subprocess.run([*program, *arguments], env=env, check=True, stdout=subprocess.DEVNULL)
            return time.perf_counter() - start

        events.write_parquet(home / "events.parquet")
        files: list[str | Path] = ["--events", home / "events.parquet"]
        for table, key in (("items", "item_id"), ("users", "user_id")):
            if (path := dataset / f"{table}.parquet").exists():
                pl.read_parquet(path).join(events, on=key, how="semi").write_parquet(
                    home / path.name
                )
                files += [f"--{table}", home / path.name]
        import_s, train_s = timed("import", *files), timed("train")

        port = free_port()
        url = f"http://127.0.0.1:{port}"
        serve = [*program, "serve", "--port", str(port), "--workers", "1"]
        server = subprocess.Popen(serve, env=env, stdout=subprocess.DEVNULL, start_new_session=True)
        headers = {"Authorization": f"Bearer {API_KEY}"}
        try:
            with httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as client:
                wait_until_ready(client, server)
                yield Service(url, client, import_s, train_s)
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(30)
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def wait_until_ready(client: httpx.Client, server: subprocess.Popen) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if client.get("/readyz").is_success:
                return
        time.sleep(0.2)
    raise RuntimeError("the service did not become ready")
