"""A real S3 server on loopback, and hosts that share a bucket on it."""

import json
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.processes import Shortlist, free_port, wait_for

BUCKET, ACCESS_KEY, SECRET_KEY = "shop", "tests", "secret-of-the-tests"
_OPTIONS = """
    -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3.ip.bind=127.0.0.1 -master.telemetry=false
    -master.peers=none -master.volumeSizeLimitMB=1024 -volume.max=100 -volume.minFreeSpace=100MiB
    -dir=. -s3 -s3.config=s3.json -s3.port.iceberg=0
    -s3.localSocket=s3.sock -filer.localSocket=filer.sock
"""


class S3Server:
    """SeaweedFS, with one bucket. Started again on the same folder, it has the same objects."""

    def __init__(self, folder):
        self.folder = folder
        self._ports = {}
        for service in ("master", "volume", "filer", "s3"):
            for flag in (f"-{service}.port", f"-{service}.port.grpc"):
                self._ports[flag] = wait_for(lambda: {free_port()} - {*self._ports.values()}).pop()
        self.port = self._ports["-s3.port"]
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        keys = {"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}
        user = {"name": "tests", "credentials": [keys], "actions": ["Admin", "Read", "Write"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        ports = [f"{flag}={port}" for flag, port in self._ports.items()]
        with (self.folder / "weed.log").open("a") as log:
            self.process = subprocess.Popen(
                ["weed", "server", *_OPTIONS.split(), *ports], cwd=self.folder, stdout=log, stderr=log
            )
        try:
            wait_for(self._takes_objects, seconds=120)
        except BaseException:
            self.kill()
            raise
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()
        for flag, port in self._ports.items():  # It has no option to put these elsewhere.
            Path(f"/tmp/seaweedfs-{flag[1:].partition('.')[0]}-grpc-{port}.sock").unlink(True)

    def variables(self, prefix):
        """What a host needs to keep its data under a prefix of the bucket."""
        return {
            "SHORTLIST_STORAGE_URL": f"s3://{BUCKET}/{prefix}",
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ENDPOINT_URL_S3": self.url,  # It would outrank the other, if a developer had it.
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_EC2_METADATA_DISABLED": "true",
            "no_proxy": "127.0.0.1",
        }

    def files(self):
        """The server as an fsspec file system."""
        from s3fs import S3FileSystem

        return S3FileSystem(
            endpoint_url=self.url, key=ACCESS_KEY, secret=SECRET_KEY, use_listings_cache=False
        )

    def _takes_objects(self):
        assert self.process.poll() is None, (self.folder / "weed.log").read_text()[-2000:]
        with suppress(OSError):
            socket.create_connection(("127.0.0.1", self.port)).close()
            files = self.files()
            if not files.exists(BUCKET):
                files.call_s3("create_bucket", Bucket=BUCKET)
            files.pipe_file(f"{BUCKET}/ready", b"ready" * 1000)
            return True


class Host(Shortlist):
    """One of several. `variables` are those of `S3Server.variables`, and any more."""

    def __init__(self, folder, redis_url, variables):
        super().__init__(folder, redis_url)
        self._env |= variables
