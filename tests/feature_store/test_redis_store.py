import signal
import time

import pytest
import redis

from feature_store.redis_store import RedisStore
from feature_store.store import StoreUnavailable, Write
from shortlist.errors import ShortlistError
from tests.processes import wait_for


def answers(store):
    try:
        return store.read(["k"])
    except StoreUnavailable:
        return None


def test_namespaces_do_not_see_each_other(redis_url):
    staging, production = (RedisStore(redis_url, name, 5) for name in ("staging", "production"))
    staging.write("events", [Write("0", b"a\n", "k", b"x")])
    assert production.read(["k"]) == [b""]
    assert production.entries({"0": 0}, 10) == []
    assert not any(production.keys("*"))


def test_a_frozen_redis_costs_one_timeout_and_is_used_again_once_it_answers(own_redis):
    store = RedisStore(own_redis.url, "test", 0.5)
    store.put_many({"k": b"x", "other": b"y"})
    own_redis.process.send_signal(signal.SIGSTOP)
    start = time.monotonic()
    for _ in range(50):
        with pytest.raises(StoreUnavailable, match="SHORTLIST_REDIS_URL"):
            store.read(["other"])
    assert time.monotonic() - start < 10  # Fifty timeouts would take 25 s.
    own_redis.process.send_signal(signal.SIGCONT)
    assert wait_for(lambda: answers(store)) == [b"x"]


def test_a_full_redis_refuses_a_whole_write_and_still_reads(own_redis):
    store = RedisStore(own_redis.url, "test", 5)
    store.put_many({"k": b"x"})
    redis.Redis.from_url(own_redis.url).config_set("maxmemory", 1)
    with pytest.raises(StoreUnavailable, match="maxmemory"):
        store.write("events", [Write("0", b"a\n", "k", b"y", 0, "once", 60)])
    assert store.read(["k", "once"]) == [b"x", b""]


def test_a_closed_idle_connection_is_no_outage(own_redis):
    store = RedisStore(own_redis.url, "test", 5)
    store.put_many({"k": b"x"})
    redis.Redis.from_url(own_redis.url).client_kill_filter(_type="normal")
    assert store.read(["k"]) == [b"x"]


def test_a_bad_address_is_refused_without_repeating_its_password():
    with pytest.raises(ShortlistError, match="redis://HOST") as refusal:
        RedisStore("user:hunter2@127.0.0.1", "test", 5)
    assert "hunter2" not in str(refusal.value)
