"""Real servers for tests, on loopback."""

import os
import socket
import subprocess
import time
from contextlib import suppress

import redis


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(result, seconds=30):
    """The first truthy value of `result()`."""
    deadline = time.monotonic() + seconds
    while not (value := result()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


class RedisServer:
    """A persistent redis-server. Set REDIS_SERVER to test another build, such as Valkey."""

    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"

    def start(self):
        program = os.environ.get("REDIS_SERVER", "redis-server")
        options = f"--bind 127.0.0.1 --port {self.port} --appendonly yes --dir".split()
        self.process = subprocess.Popen([program, *options, self.folder], stdout=subprocess.DEVNULL)
        wait_for(self._answers)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        with suppress(OSError, redis.RedisError):
            socket.create_connection(("127.0.0.1", self.port)).close()
            return redis.Redis.from_url(self.url).ping()
