"""Pauses a local S3 server while `mcm run` writes to it, and checks that nothing is lost.

    ../shared/bin/loopback-only python benchmarks/outage.py [SECONDS]

The server stays paused for five minutes unless SECONDS says otherwise. Fits finish all the while.
"""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import boto3
import pandas as pd
import psutil

N_FITS = 20
DETECTOR = """
import time

class Slow:
    def __init__(self, n=0): self.n = n
    def fit(self, X): time.sleep({seconds})
    def decision_function(self, X): return X[:, self.n % 13]
"""


def s3_settings() -> dict[str, str]:
    """The variables for a server on a free port of this machine."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
    }


@contextmanager
def s3_server() -> Iterator[psutil.Popen]:
    """With the bucket `lab`, at the address in the environment."""
    port = os.environ["AWS_ENDPOINT_URL"].rpartition(":")[2]
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    # In a shell's session, a paused process is hung up when that shell ends.
    with psutil.Popen(command, **quiet, start_new_session=True) as server:
        try:
            while not server.net_connections():
                time.sleep(0.1)
            boto3.Session().client("s3").create_bucket(Bucket="lab")
            yield server
        finally:
            server.kill()


def main(seconds: float) -> None:
    os.environ.update(s3_settings())
    with tempfile.TemporaryDirectory() as folder, s3_server() as server:
        Path(folder, "slow.py").write_text(DETECTOR.format(seconds=seconds / (N_FITS - 4)))
        entry = f"slow.py:Slow: {{search: {{n: {list(range(N_FITS))}}}}}"
        Path(folder, "study.yaml").write_text(f"datasets: wine\nseeds: 0\nmethods:\n  {entry}")
        arguments = ["run", "study.yaml", "--out", "s3://lab/one", "--workers", "1", "--track", "tensorboard"]
        run = subprocess.Popen([sys.executable, "-m", "sweeps", *arguments], cwd=folder)
        bucket = boto3.Session().resource("s3").Bucket("lab")
        while not list(bucket.objects.filter(Prefix="one/fits/part")) and run.poll() is None:
            time.sleep(0.5)
        server.send_signal(signal.SIGSTOP)
        print(f"The server is paused for {seconds:g} s.", flush=True)
        time.sleep(seconds)
        server.send_signal(signal.SIGCONT)
        print("The server goes on.", flush=True)
        status = run.wait()
        fits = pd.read_parquet("s3://lab/one/fits")  # Where a fit stored twice would show
        fits = fits[fits["method"] != "blend"]
        tracked = [one for one in bucket.objects.filter(Prefix="one/track/") if "tfevents" in one.key]
    n_sound = fits.loc[fits["status"] == "ok", "key"].nunique()
    print(f"The run ended with status {status}. {n_sound} of {N_FITS} fits are sound,", end=" ")
    print(f"in {len(fits)} stored rows and {len(tracked)} TensorBoard runs.")


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 300)
