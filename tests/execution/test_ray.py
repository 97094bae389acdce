"""Real Ray on loopback: a private one, and one of `ray start` that the other tests share.

A process costs seconds to start, so each test checks several things. test_hosts.py loses whole nodes and
stops a job. test_slots.py and test_dispatching.py try the decisions without Ray.
"""

import json
import os
import re
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest
from helpers import TINY, free_port, run_inline, wait_until, write

import sweeps
from mcm import InputError
from mcm.hardware import has_usable_gpu
from sweeps.execution.ray import connection, waiting

pytestmark = pytest.mark.ray
STAND_IN_SITE = Path(__file__).parents[1] / "cuda" / "site"


def metrics(fits):
    return fits.set_index("key").sort_index()[["status", "auc_roc", "auc_pr"]]


SCRIPT = """
import json, sweeps
from ray import tune

class Seen(tune.Callback):
    def on_trial_complete(self, iteration, trials, trial, **info):
        result = trial.last_result
        print(json.dumps([str(trial), result["auc_pr"], "update" in result]), file=open("seen", "a"))

callbacks = [Seen(), tune.logger.JsonLoggerCallback()]
sweeps.run(*{studies}, set={settings}, device="cpu", workers=2, callbacks=callbacks, no_report=True)
"""


def test_a_private_ray_is_quiet_stays_on_loopback_and_gives_the_inline_store_for_every_sampler(monkeypatch):
    for name in [name for name in os.environ if name.startswith("RAY_")]:
        if name != "RAY_USAGE_STATS_REPORT_URL":
            monkeypatch.delenv(name)  # The product must set them itself.
    search = "{search: {lr: [1e-4, 1e-3, 0.01], diversity_weight: [1, 5, 20]}}"
    studies = []
    for seed, sampling in enumerate(
        ["grid", "random\nbudget: 6", "optuna\nbudget: 6\nround_size: 3", "halving"]
    ):
        text = f"datasets: wine\nseeds: {seed}\nsampler: {sampling}\nmethods: {{mcm: {search}}}"
        studies.append(write(f"{sampling.split()[0]}.yaml", text))
    settings = TINY | {"epochs": 9}
    with Path("output").open("w") as output:
        script = SCRIPT.format(studies=studies, settings=settings)
        process = psutil.Popen([sys.executable, "-c", script], stdout=output, stderr=output)
    commands, hosts = set(), set()

    def has_ended():
        with suppress(psutil.Error):
            for child in process.children(recursive=True):
                commands.add(" ".join(child.cmdline()))
                for link in child.net_connections():
                    hosts.update(end.ip for end in (link.laddr, link.raddr) if end)
        with suppress(psutil.TimeoutExpired):
            process.wait(1)
        return process.returncode is not None

    wait_until(has_ended, 600)
    said = Path("output").read_text()
    assert process.returncode == 0, said
    assert not re.search(r"(?i)\bray\b|trial|warn", said), said
    assert any("raylet" in command and "node_ip_address=127.0.0.1" in command for command in commands)
    assert not any("dashboard.py" in command for command in commands)
    assert "127.0.0.1" in hosts
    assert hosts <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}

    fits = sweeps.load("results")
    inline = run_inline(*studies, set=settings, out="inline", no_report=True)
    pd.testing.assert_frame_equal(metrics(fits), metrics(inline), atol=1e-3)
    names, bests, leaked = zip(*map(json.loads, Path("seen").read_text().splitlines()), strict=True)
    assert all(name.startswith("mcm_wine_") for name in names)
    assert (max(bests), any(leaked)) == (fits["auc_pr"].max(), False)
    assert len(list(Path("results/tune").glob("*/mcm_wine_*/result.json"))) == len(names)


# Two fits end, and the third stays.
STALLS = """
import os, time

class D:
    def __init__(self, n=0): self.n = n
    def decision_function(self, X): return X[:, self.n]
    def fit(self, X):
        os.makedirs(os.path.join({seen!r}, str(self.n)), exist_ok=True)
        if len(os.listdir({seen!r})) > 2:
            time.sleep(3600)
"""


def test_sigterm_keeps_finished_fits_and_leaves_nothing_of_a_private_ray(start_mcm, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("tmp")
    write("d.py", STALLS.format(seen=str(Path("seen").absolute())))
    write("s.yaml", "datasets: wine\nseeds: 0\nmethods: {d.py:D: {search: {n: [0, 1, 2, 3]}}}")
    process = start_mcm("run s.yaml --workers 1 --device cpu", TMPDIR=str(scratch))
    wait_until(lambda: list(Path("results/fits").glob("part-*")) and len(sweeps.load("results")) == 2, 400)
    children = psutil.Process(process.pid).children(recursive=True)
    commands = " ".join(" ".join(child.cmdline()) for child in children)
    private_folder = Path(re.search(r"/tmp/mcm\w+", commands)[0])
    assert private_folder.stat().st_mode & 0o777 == 0o700
    os.killpg(process.pid, signal.SIGTERM)
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 130, output
    assert "mcm run s.yaml" in output
    assert "Traceback" not in output
    _, alive = psutil.wait_procs(children, timeout=60)
    assert not [child for child in alive if child.status() != psutil.STATUS_ZOMBIE]
    assert sweeps.load("results")["status"].tolist() == ["ok", "ok"]
    assert not private_folder.exists()
    assert not list(scratch.glob("tmp*"))


@pytest.fixture(scope="module")
def started_cluster():
    """One node that claims two cores and two GPUs, with no autoscaler. Yields its address and settings."""
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        # With this file in its home, a head does not ask cloud metadata addresses where it is.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        settings = connection._private_settings()  # Loopback, and the one token that this process may use
        own_settings = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
            "RAY_worker_niceness": "15",
            "PYTHONUNBUFFERED": "1",
        }
        if not has_usable_gpu():
            own_settings["PYTHONPATH"] = str(STAND_IN_SITE)
        port, log = free_port(), Path(home, "log")
        flags = (
            f"--head --block --port={port} --num-cpus=2 --num-gpus=2 --object-store-memory=100000000 "
            f"--ray-client-server-port={free_port()} "
            "--include-dashboard=false --disable-usage-stats --no-monitor "
            "--min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0"
        )
        with log.open("w") as file:
            command = [sys.executable, "-m", "ray.scripts.scripts", "start", *flags.split()]
            environment = os.environ | settings | own_settings
            head = psutil.Popen(command, env=environment, stdout=file, stderr=file, cwd="/")
        try:
            wait_until(lambda: "Ray runtime started" in log.read_text() or head.poll() is not None)
            assert head.poll() is None, log.read_text()
            yield f"127.0.0.1:{port}", settings
        finally:
            with suppress(psutil.NoSuchProcess):
                for process in [head, *head.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
            head.wait()


@pytest.fixture
def address(started_cluster, monkeypatch):
    address, settings = started_cluster
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
    return address


DIES_ONCE = """
import os, threadpoolctl, torch

class D:
    def __init__(self, n=0): pass
    def decision_function(self, X): return X[:, 0]
    def fit(self, X):
        assert os.environ["CUDA_VISIBLE_DEVICES"] == ""
        assert os.nice(0) <= {niceness}
        pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
        assert set(pools) == {{torch.get_num_threads()}} == {{2}}
        if not os.path.exists({mark!r}):
            open({mark!r}, "w").close()
            os.kill(os.getpid(), 9)
"""


def test_a_killed_worker_costs_no_fit_and_a_cpu_pack_has_its_cores_full_priority_and_no_gpu(address):
    write("d.py", DIES_ONCE.format(mark=str(Path("died").absolute()), niceness=os.nice(0)))
    entry = "{search: {n: [0, 1, 2]}, resources: {cpus: 2}}"
    study = write("s.yaml", f"datasets: wine\nseeds: 0\nmethods: {{d.py:D: {entry}}}")
    fits = sweeps.run(study, address=address, workers=1, no_report=True)
    assert fits["status"].tolist() == ["ok"] * 3, fits["traceback"].tolist()
    assert Path("died").exists()


# The sound card waits until the other has failed, so that both are sure to be tried.
NEEDS_CARD_0 = """
import os, time

class D:
    def __init__(self, device, n=0): pass
    def decision_function(self, X): return X[:, 0]
    def fit(self, X):
        if os.environ["CUDA_VISIBLE_DEVICES"] != "0":
            open({mark!r}, "w").close()
            raise RuntimeError("broken card")
        while not os.path.exists({mark!r}):
            time.sleep(0.1)
"""


@pytest.mark.skipif(has_usable_gpu(), reason="needs two cards of the stand-in")
def test_a_faulty_gpu_costs_no_fit(address):
    write("d.py", NEEDS_CARD_0.format(mark=str(Path("failed").absolute())))
    study = write("s.yaml", "datasets: wine\nseeds: 0\nmethods: {d.py:D: {search: {n: [0, 1, 2, 3, 4, 5]}}}")
    fits = sweeps.run(study, address=address, packs_per_gpu=1, no_report=True)
    assert list(zip(fits["status"], fits["device"], strict=True)) == [("ok", "cuda")] * 6
    assert Path("failed").exists()


def test_a_job_joins_its_cluster_and_ends_with_rays_reason_if_no_worker_can_start(mcm, address, monkeypatch):
    # What `ray job submit` sets. test_hosts.py submits a real job.
    job = {"runtime_env": {"py_modules": ["gcs://_ray_pkg_lost.zip"]}, "metadata": {}}
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", json.dumps(job))
    monkeypatch.setenv("RAY_ADDRESS", address)
    monkeypatch.setattr(waiting, "_FAILED_START_SECONDS", 0)
    status, _, said = mcm("run quickstart -m norm --device cpu")
    assert status == 2, said
    assert re.search(r"(?s)Error: No worker can start.*_ray_pkg_lost.zip", said), said
    assert not list(Path("results").glob("fits/*"))  # No fit is blamed.


def test_an_error_in_loading_a_dataset_ends_a_run_as_it_is(address, monkeypatch):
    def changed(*arguments):
        raise InputError("The file has changed.")

    monkeypatch.setattr("sweeps.data.loading.load_dataset", changed)
    with pytest.raises(InputError, match=r"^The file has changed.$"):
        sweeps.run("quickstart", methods="norm", address=address)


def report_to_ray(n_launching, version):
    """As an autoscaler does. It always has a request for one more machine, which a quota may refuse."""
    import ray
    from ray.core.generated.autoscaler_pb2 import AutoscalingState

    state = AutoscalingState(
        autoscaler_state_version=version,
        pending_instances=[{"ray_node_type_name": "gpu"}] * n_launching,
        pending_instance_requests=[{"ray_node_type_name": "gpu", "count": 1}],
    )
    client = ray._raylet.GcsClient(address=ray.get_runtime_context().gcs_address)
    client.report_autoscaling_state(state.SerializeToString())


def test_a_run_waits_while_a_machine_starts_and_then_says_what_it_lacks(mcm, address, monkeypatch):
    coming, seen, ask_ray = [1, 1, 0], [], waiting.n_nodes_launching

    def launching():
        if coming:
            report_to_ray(coming.pop(0), version=len(seen) + 1)
        seen.append(ask_ray())
        return seen[-1]

    monkeypatch.setattr(waiting, "n_nodes_launching", launching)
    study = write("s.yaml", "datasets: wine\nseeds: 0\nmethods: {mcm: {resources: {gpus: 4}}}")
    status, _, said = mcm(f"run {study} --address {address} --wait 1")
    assert (status, seen) == (2, [1, 1, 0])
    assert "the most on offer is 2 GPU" in said
    assert "Machines are starting" in said
    assert re.search(r"supplied no GPU in \d+ s. A pack waits for 4 GPU", said)


def test_an_address_without_a_cluster_gets_a_message(refused):
    assert "Cannot join" in refused(f"run tuning -d wine --address 127.0.0.1:{free_port()}")


def test_an_overlong_ray_folder_gets_a_message(monkeypatch):
    monkeypatch.setenv("RAY_TMPDIR", "/tmp/" + "x" * 80)
    with pytest.raises(InputError, match="RAY_TMPDIR"):
        sweeps.run("tuning", datasets="wine", device="cpu")
