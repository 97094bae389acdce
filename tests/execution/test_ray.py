"""Real Ray on loopback: a private one, and clusters of separate `ray start` processes."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest
from helpers import TINY, TINY_FLAGS, free_port, run_inline, wait_until, write

import sweeps
from mcm import InputError

pytestmark = pytest.mark.ray
ROOT = Path(__file__).parents[2]

SLOW_DETECTOR = """
import os, time

class Slow:
    def __init__(self, column=0, fatal=-1):
        self.column, self.fatal = column, fatal

    def fit(self, X):
        with open({log!r}, "a") as log:
            print(self.column, os.getpid(), file=log)
        if self.column == self.fatal:
            os._exit(1)
        time.sleep(2 if os.path.exists({log!r} + ".slow") else {seconds})

    def decision_function(self, X):
        return X[:, self.column % X.shape[1]]
"""


def slow_study(n_fits, seconds, extra=""):
    write("slow.py", SLOW_DETECTOR.format(log=str(Path("log").absolute()), seconds=seconds))
    Path("log").touch()
    search = f"{{search: {{column: {[*range(n_fits)]}}}}}"
    return write("slow.yaml", f"datasets: wbc\nseeds: 0\nmethods:\n  slow.py:Slow: {search}\n{extra}")


def started_fits():
    return [tuple(map(int, line.split())) for line in Path("log").read_text().splitlines()]


def stored_parts():
    return list(Path("results/fits").glob("part-*"))


def metrics(fits):
    return fits.set_index("key").sort_index()[["status", "auc_roc", "auc_pr"]]


def kill_tree(pid):
    with suppress(psutil.NoSuchProcess):
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def test_a_private_ray_is_quiet_stays_on_loopback_and_agrees_with_inline(start_mcm, monkeypatch):
    for name in [name for name in os.environ if name.startswith("RAY_")]:
        if name != "RAY_USAGE_STATS_REPORT_URL":
            monkeypatch.delenv(name)  # The product must set them itself.
    process = start_mcm(f"run quickstart ablation -d wine --seeds 0 --device cpu {TINY_FLAGS}")
    commands, hosts = set(), set()

    def watch():
        with suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                commands.add(" ".join(child.cmdline()))
                hosts.update(
                    end.ip for link in child.net_connections() for end in (link.laddr, link.raddr) if end
                )
        return process.poll() is not None

    wait_until(watch, 300)
    output = process.stdout.read()
    assert process.returncode == 0, output
    assert any("raylet" in command and "node_ip_address=127.0.0.1" in command for command in commands)
    assert not any("dashboard.py" in command for command in commands)
    assert "127.0.0.1" in hosts
    assert hosts <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert not re.search(r"(?i)\bray\b|trial|warn", output), output
    inline = run_inline("quickstart", "ablation", datasets="wine", seeds=0, set=TINY, out="inline")
    pd.testing.assert_frame_equal(metrics(sweeps.load("results")), metrics(inline), atol=1e-3)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_and_sigterm_keep_finished_fits_and_leave_nothing_behind(start_mcm, stop, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("tmp")
    process = start_mcm(f"run {slow_study(30, 2)} --workers 1", TMPDIR=str(scratch))
    wait_until(stored_parts)
    children = psutil.Process(process.pid).children(recursive=True)
    folder = next(
        found[0] for child in children if (found := re.search(r"/tmp/mcm\w+", " ".join(child.cmdline())))
    )
    os.killpg(process.pid, stop)
    output = process.communicate(timeout=60)[0]
    assert process.returncode == 130
    assert "mcm run slow.yaml" in output
    assert "Traceback" not in output
    _, alive = psutil.wait_procs(children, timeout=10)
    assert not [child for child in alive if child.status() != psutil.STATUS_ZOMBIE]
    assert 0 < len(sweeps.load("results")) < 30
    assert len({pid for _, pid in started_fits()}) == 1
    assert not Path(folder).exists()
    assert not [path for path in scratch.iterdir() if path.name.startswith("tmp")]


class Cluster:
    def __init__(self, home):
        # Ray replaces 127.0.0.1 by the machine's outward address, but leaves other loopback addresses alone.
        self.address, self.nodes = f"127.0.0.2:{free_port()}", []
        # With this file in its home, a head does not ask cloud metadata addresses where it is.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        self.environment = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": os.urandom(16).hex(),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",  # `ray start --address` insists.
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
            "RAY_health_check_period_ms": "1000",
            "RAY_worker_niceness": "0",
            "PYTHONUNBUFFERED": "1",
        }

    def start(self, flags, hidden=()):
        ports = f"--min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port={free_port()}"
        flags += f" --node-ip-address=127.0.0.{2 + len(self.nodes)}"
        ray = shlex.quote(str(Path(sys.executable).with_name("ray")))
        script = f"exec {ray} start --block --object-store-memory=100000000 {ports} {flags}"
        mounts = "".join(f"mount -t tmpfs none {shlex.quote(str(folder))} && " for folder in hidden)
        command = [*["unshare", "--mount", "--map-root-user"] * bool(hidden), "sh", "-c", mounts + script]
        log = Path(self.environment["HOME"], f"node-{len(self.nodes)}.log")
        with log.open("w") as file:
            node = subprocess.Popen(
                command, env=os.environ | self.environment, stdout=file, stderr=file, cwd="/"
            )
        self.nodes.append(node)
        wait_until(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)
        assert node.poll() is None, log.read_text()
        return node

    def add_worker(self, flags="--num-cpus=1 --num-gpus=0", hidden=()):
        return self.start(f"--address={self.address} {flags}", hidden)


@pytest.fixture
def cluster():
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        cluster = Cluster(home)
        try:
            port = cluster.address.split(":")[1]
            cluster.start(
                f"--head --port={port} --num-cpus=0 --num-gpus=0 --include-dashboard=false "
                "--disable-usage-stats"
            )
            yield cluster
        finally:
            for node in cluster.nodes:
                if node.poll() is None:
                    kill_tree(node.pid)
                node.wait()


def test_killing_a_worker_a_node_and_the_driver_loses_nothing(cluster, start_mcm):
    nodes = [cluster.add_worker(), cluster.add_worker()]
    study = slow_study(60, 0, "  mcm: {search: {lr: [0.001, 0.01]}}")
    line = f"run {study} --address {cluster.address} {TINY_FLAGS}"
    Path("log.slow").touch()
    driver = start_mcm(line, **cluster.environment)

    def new_worker(known):
        return wait_until(lambda: next((pid for _, pid in started_fits() if pid not in known), None))

    first = new_worker([])
    second = new_worker([first])
    os.kill(first, signal.SIGKILL)
    pid = new_worker([first, second])  # Its replacement gets work, though the other keeps finishing packs.
    ancestors = {parent.pid for parent in psutil.Process(pid).parents()}
    kill_tree(next(node.pid for node in nodes if node.pid in ancestors))
    n_parts = len(stored_parts())
    wait_until(lambda: len(stored_parts()) > n_parts)
    driver.kill()
    driver.wait()

    Path("log.slow").unlink()

    before = sweeps.load("results")
    assert 0 < len(before) < 62
    n_started = len(started_fits())
    rerun = start_mcm(line, **cluster.environment)
    output = rerun.communicate(timeout=300)[0]
    assert rerun.returncode == 0, output
    assert f"Trained {62 - len(before)} fits" in output
    assert not any(
        before["params"].str.contains(f'"column":{c},').any() for c, _ in started_fits()[n_started:]
    )
    undisturbed = run_inline(study, set=TINY, out="calm")
    pd.testing.assert_frame_equal(metrics(pd.read_parquet("results/fits")), metrics(undisturbed), atol=1e-3)


def test_a_fit_that_always_kills_its_worker_fails_alone(start_mcm):
    process = start_mcm(f"run {slow_study(4, 0)} --set Slow.fatal=1")
    output = process.communicate(timeout=400)[0]
    assert process.returncode == 1, output
    assert "worker died" in output
    assert sweeps.load("results")["status"].value_counts().to_dict() == {"ok": 3, "failed": 1}


def test_the_worked_example_runs_on_a_worker_that_sees_neither_its_files_nor_the_drivers_code(
    cluster, start_mcm, mcm, tmp_path
):
    if subprocess.run("unshare --mount --map-root-user true", shell=True, check=False).returncode:
        pytest.skip("needs mount namespaces")
    cluster.add_worker(hidden=[tmp_path, ROOT / "mcm", ROOT / "sweeps", ROOT / "examples"])
    shutil.copytree(ROOT / "examples" / "own-method", "example")
    pd.DataFrame({"a": range(80), "b": [0.5, 1.5] * 40, "bad": [0] * 70 + [1] * 10}).eval("a = a % 7").to_csv(
        "mine.csv", index=False
    )
    with Path("example/ours/views.py").open("a") as helper:
        helper.write(f"""
import os, sys
if "default_worker" in sys.argv[0]:
    assert not os.listdir({str(tmp_path)!r}) and not os.listdir({str(ROOT / "sweeps")!r})
    open({str(Path(cluster.environment["HOME"], "blind"))!r}, "w").close()
""")
    line = "run example/all.yaml -d mine.csv --label bad --seeds 0"
    process = start_mcm(f"{line} --address {cluster.address}", **cluster.environment)
    output = process.communicate(timeout=400)[0]
    assert process.returncode == 0, output
    assert Path(cluster.environment["HOME"], "blind").exists()
    before = sweeps.load("results")
    assert set(before["status"]) == {"ok"}
    best = sweeps.results("results", "compare").set_index("column").loc["ours"]
    ablations = sweeps.results("results", "ablate").set_index("column")
    assert set(zip(ablations["k"], ablations["scaling"], strict=True)) == {(best["k"], best["scaling"])}
    assert ablations["n_views"].to_dict() == {"full": 8, "mean view": 8, "one view": 1}
    latex = Path("results/report/tables/compare-f1.tex").read_text("utf-8")
    assert r"\textsc{Ours}" in latex
    assert f"{best['f1']:.3f}" in latex

    with Path("example/ours/distances.py").open("a") as helper:
        helper.write("# edited\n")
    assert mcm("run example/compare.yaml -d mine.csv --label bad --seeds 0 --executor inline").status == 0
    new = sweeps.load("results").query("key not in @before.key")
    assert new["method"].tolist() == ["model.py:Ours"] * 4


SCRIPT = """
import json, sweeps
from ray import tune

class Seen(tune.Callback):
    def on_trial_complete(self, iteration, trials, trial, **info):
        result = trial.last_result
        print(json.dumps([str(trial), result["auc_pr"], "update" in result]), file=open("seen", "a"))

callbacks = [Seen(), tune.logger.JsonLoggerCallback()]
sweeps.run(*{studies}, set={settings}, device="cpu", workers=2, callbacks=callbacks)
"""


def test_sweeps_run_on_ray_gives_the_inline_store_for_every_sampler_and_calls_callbacks():
    search = "{search: {lr: [1e-4, 1e-3, 0.01], diversity_weight: [1, 5, 20]}}"
    studies = [
        write(
            f"{sampler}.yaml",
            f"datasets: wbc\nseeds: {seed}\nsampler: {sampler}\nbudget: 6\nround_size: 3\n"
            f"methods: {{mcm: {search}}}",
        )
        for seed, sampler in enumerate(["grid", "random", "optuna", "halving"])
    ]
    settings = TINY | {"epochs": 9}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT.format(studies=studies, settings=settings)],
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr
    fits = sweeps.load("results")
    pd.testing.assert_frame_equal(
        metrics(fits), metrics(run_inline(*studies, set=settings, out="inline")), atol=1e-3
    )
    names, bests, leaked = zip(*map(json.loads, Path("seen").read_text().splitlines()), strict=True)
    assert all(name.startswith("mcm_wbc_") for name in names)
    assert (max(bests), any(leaked)) == (fits["auc_pr"].max(), False)
    assert len(list(Path("results/tune").glob("*/mcm_wbc_*/result.json"))) == len(names)


def test_a_faulty_gpu_costs_no_fit_and_cpu_packs_see_none(stand_in, cluster, start_mcm):
    cluster.add_worker("--num-cpus=1 --num-gpus=2")
    write("d.py", """
import os, time

class OnCpu:
    def fit(self, X): assert os.environ["CUDA_VISIBLE_DEVICES"] == ""
    def decision_function(self, X): return X[:, 0]

class OnGpu(OnCpu):
    def __init__(self, device, n=0): pass
    def fit(self, X):
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "0", "broken card"
        time.sleep(1.5)
""")  # fmt: skip
    values = ",".join(map(str, range(40)))
    line = f"run quickstart -d wine -m d.py:OnCpu -m d.py:OnGpu --set OnGpu.n={values}"
    process = start_mcm(f"{line} --address {cluster.address}", **cluster.environment)
    output = process.communicate(timeout=400)[0]
    assert process.returncode == 0, output
    assert sweeps.load("results").value_counts(["status", "device"]).to_dict() == {
        ("ok", "cuda"): 40,
        ("ok", "cpu"): 1,
    }


def test_gpus_that_never_come_get_a_message(cluster, start_mcm):
    process = start_mcm(
        f"run quickstart --address {cluster.address} --device cuda --wait 2", **cluster.environment
    )
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 2, output
    assert "supplied no GPU" in output
    assert "Traceback" not in output


def test_an_address_without_a_cluster_gets_a_message(start_mcm):
    process = start_mcm(f"run quickstart --address 127.0.0.1:{free_port()}")
    assert "Cannot join" in process.communicate(timeout=120)[0]
    assert process.returncode == 2


def test_an_overlong_ray_folder_gets_a_message(monkeypatch):
    monkeypatch.setenv("RAY_TMPDIR", "/tmp/" + "x" * 80)
    with pytest.raises(InputError, match="RAY_TMPDIR"):
        sweeps.run("quickstart", device="cpu")
