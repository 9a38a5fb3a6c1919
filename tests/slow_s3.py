"""An imitation of S3 on loopback that can be slow and refuse requests. `python -m tests.slow_s3` runs `demo` on it."""

import logging
import os
import random
import tempfile
import threading
import time
from contextlib import contextmanager

import boto3
import pandas as pd
import pyarrow.parquet as pq
from moto.server import DomainDispatcherApplication, create_backend_app
from pyarrow import fs
from werkzeug.serving import make_server

from raysweep.jobs import TABLES
from tests.tables import run_alone

KEYS = {"AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": "testing"}
_SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>"


class Imitation:
    def __init__(self):
        self._moto, self._rng, self._lock = (
            DomainDispatcherApplication(create_backend_app),
            random.Random(0),
            threading.Lock(),
        )
        self.seconds = self.refused_share = self.refuse_next = self.refused = self.most_at_once = self._open = 0
        self.requests = []

    def __call__(self, request, respond):
        with self._lock:
            copy = " copy" * ("HTTP_X_AMZ_COPY_SOURCE" in request)
            self.requests.append(f"{request['REQUEST_METHOD']}{copy} {request['RAW_URI']}")
            refuses = self.refuse_next > 0 or self._rng.random() < self.refused_share
            self.refuse_next, self.refused, self._open = self.refuse_next - 1, self.refused + refuses, self._open + 1
            self.most_at_once = max(self.most_at_once, self._open)
        time.sleep(self.seconds)
        with self._lock:  # moto is not safe for threads
            self._open -= 1
            if not refuses:
                return self._moto(request, respond)
        respond("503 Slow Down", [("Content-Type", "application/xml")])
        return [_SLOW_DOWN] * (request["REQUEST_METHOD"] != "HEAD")


@contextmanager
def imitation():
    """With an empty `bucket`, named study, and the `options` that lead a URI to it."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, s3 := Imitation(), threaded=True)
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
    keys, endpoint = {name.lower(): value for name, value in KEYS.items()}, f"127.0.0.1:{server.server_port}"
    client = boto3.resource("s3", endpoint_url=f"http://{endpoint}", region_name="us-east-1", **keys)
    s3.bucket, s3.options = (
        client.create_bucket(Bucket="study"),
        f"?endpoint_override={endpoint}&scheme=http&region=us-east-1",
    )
    try:
        yield s3
    finally:
        s3.bucket.objects.delete()
        server.shutdown()


def tables_in(out):
    """As any program reads them, without timings."""
    system, root = fs.FileSystem.from_uri(out)
    frames = {name: pq.read_table(f"{root}/{name}", filesystem=system).to_pandas() for name in TABLES}
    return {name: frame.drop(columns="seconds", errors="ignore") for name, frame in frames.items()}


if __name__ == "__main__":
    os.environ.update(KEYS, AWS_EC2_METADATA_DISABLED="true")
    with imitation() as s3, tempfile.TemporaryDirectory() as local:
        run_alone("tune", "--space", "demo", "--out", local)
        s3.seconds, s3.refused_share, out = 0.05, 0.1, f"s3://study/results{s3.options}"
        for name in ("The sweep", "Resuming it"):
            started, s3.requests, s3.refused = time.monotonic(), [], 0
            run_alone("tune", "--space", "demo", "--out", out, **KEYS)
            print(f"{name}: {time.monotonic() - started:.0f} s, {len(s3.requests):,} requests, {s3.refused} refused")
        s3.seconds = s3.refused_share = 0
        found, wanted = tables_in(out), tables_in(local)
        for name, rows in wanted.items():
            pd.testing.assert_frame_equal(found[name], rows, check_exact=True)
        print(f"The {sum(map(len, wanted.values())):,} rows of the tables equal the local ones.")
