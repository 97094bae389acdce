"""A fit of a user's code depends on all that its key covers, and on nothing else."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import train_inline, write
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import sweeps
from mcm import InputError
from sweeps.data.sources import Dataset
from sweeps.execution.worker import run_pack
from sweeps.fits import Fit, SplitSpec
from sweeps.methods.registry import find_method
from sweeps.planning.packing import Pack

ONES = Dataset(np.ones((12, 1)), np.repeat(np.int8([0, 1]), [10, 2]))


def tree(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        write(name, text)


def detector(top="", fit="pass", score="VALUE", arguments=""):
    return (
        f"import importlib, importlib.util, os, runpy, sys\nfrom pathlib import Path\n"
        f"import numpy as np\n{top}\n"
        f"class D:\n    def __init__(self, {arguments}): self.__dict__.update(locals())\n"
        f"    def fit(self, X):\n        {fit}\n        self.value = {score}\n"
        "    def decision_function(self, X): return np.full(len(X), self.value)\n"
    )


def outcomes(method, seeds=(0,), **params):
    """By seed: the score that each fit of one pack gave, or its error."""
    setting = method.setting(params, "released", "fp32")
    fits = [Fit(SplitSpec("d", "hash", "released", seed), setting) for seed in seeds]
    found = {}
    for update in run_pack(Pack(method, fits, "cpu", 1, 1), ONES):
        for result in update.delivery.results:
            found[result.seed] = result.error or update.delivery.scores[result.key][0]
    return found


HERE = "Path(__file__).parent"
BY_SPEC = (
    f"spec = importlib.util.spec_from_file_location('h', {HERE} / 'lib' / 'helper.py'); "
    "h = importlib.util.module_from_spec(spec); spec.loader.exec_module(h); VALUE = h.VALUE"
)
WAYS = {
    "sys.path.insert(0, 'lib'); from helper import VALUE": "lib/helper.py",
    f"sys.path.append(str({HERE} / 'a' / 'b')); from helper import VALUE": "ours/a/b/helper.py",
    f"sys.path.append(str({HERE}.parent / 'lib')); from pack.inner import VALUE": "lib/pack/inner.py",
    "sys.path.insert(0, 'lib'); from relay import VALUE": "lib/helper.py",
    "sys.path.insert(0, 'lib'); VALUE = importlib.import_module('helper').VALUE": "lib/helper.py",
    "sys.path.insert(0, '.'); VALUE = __import__('hel' + 'per').VALUE": "helper.py",
    "sys.path.append('.'); VALUE = importlib.import_module(f'plugins.p{1}').VALUE": "plugins/p1.py",
    "VALUE = runpy.run_path('lib/helper.py')['VALUE']": "lib/helper.py",
    "names = {}; exec(open('lib/helper.py').read(), names); VALUE = names['VALUE']": "lib/helper.py",
    BY_SPEC: "ours/lib/helper.py",
}


@pytest.mark.parametrize("place", ["top", "fit"])
@pytest.mark.parametrize(("line", "helper"), WAYS.items())
def test_a_helper_is_in_the_key_and_travels_however_it_is_imported(line, helper, place):
    files = {"lib/relay.py": "from helper import VALUE", "far/away.py": "", helper: "VALUE = 2"}
    tree({"ours/d.py": detector(**{place: line}), **files})
    first = find_method("ours/d.py:D")
    assert outcomes(first) == {0: 2}
    write("far/away.py", "A = 1")
    assert find_method("ours/d.py:D").version == first.version

    write(helper, "VALUE = 3")  # Within the same second, and of the same size
    second = find_method("ours/d.py:D")
    assert second.version != first.version
    assert (outcomes(second), outcomes(first)) == ({0: 3}, {0: 2})
    for folder in ("ours", "lib"):  # As on another machine
        shutil.rmtree(folder)
    assert outcomes(second) == {0: 3}


def test_a_helper_that_cannot_be_foreseen_fails_the_fit_until_it_is_declared(monkeypatch):
    monkeypatch.setenv("LAB", "x/y")
    line = "sys.path.append(os.environ['LAB']); from helper import VALUE"
    tree({"d.py": detector(fit=line), "x/y/helper.py": "VALUE = 2"})
    assert "under `files:`" in outcomes(find_method("d.py:D"))[0]
    assert outcomes(find_method("d.py:D", ["x"])) == {0: 2}


@pytest.mark.parametrize("line", ["import labtool", "labtool = importlib.import_module('labtool')"])
def test_the_version_of_an_installed_package_is_in_the_key(line, monkeypatch):
    def install(version):
        shutil.rmtree("site-packages", ignore_errors=True)
        info = f"site-packages/labtool-{version}.dist-info"
        metadata = f"Name: labtool\nVersion: {version}"
        tree(
            {"site-packages/labtool.py": "", f"{info}/METADATA": metadata, f"{info}/top_level.txt": "labtool"}
        )
        monkeypatch.syspath_prepend("site-packages")
        return find_method("d.py:D").version

    write("d.py", detector(top=line))
    monkeypatch.delitem(sys.modules, "labtool", raising=False)
    assert install("1.0") != install("1.1")


@pytest.mark.parametrize("path", ["'lab/weights.bin'", f"{HERE} / 'weights.bin'"])
def test_declared_files_are_in_the_key_and_a_fit_gets_the_bytes_that_were_hashed(path, refused):
    study = "datasets: wine\nseeds: 0\nmethods:\n  d.py:D: {files: [weights.bin]}"
    source = detector(top=f"VALUE = int(open({path}).read())")
    tree({"lab/d.py": source, "lab/weights.bin": "2", "lab/s.yaml": study})
    first = find_method("lab/d.py:D", ["lab/weights.bin"])
    keys = [train_inline("lab/s.yaml")["key"].item() for _ in range(2)]
    assert sweeps.refit("results", "s").model.value == 2
    write("lab/weights.bin", "3")
    with pytest.raises(InputError, match="has changed"):
        sweeps.refit("results", "s")
    key = train_inline("lab/s.yaml")["key"].item()
    assert keys[0] == keys[1] != key
    assert set(sweeps.load_scores("results", key)["score"]) == {3}
    assert outcomes(first) == {0: 2}
    Path("lab/weights.bin").unlink()
    assert "which `files` lists" in refused("run lab/s.yaml")


LEAKS = {
    "array": {"arguments": "w=np.zeros(1)", "fit": "self.w += 1", "score": "self.w[0]"},
    "generator": {"arguments": "g=np.random.default_rng(0)", "score": "self.g.random()"},
    "tuple": {"arguments": "t=([],)", "fit": "self.t[0].append(1)", "score": "len(self.t[0])"},
    "global": {"top": "SEEN = []", "fit": "SEEN.append(1)", "score": "len(SEEN)"},
    "class": {"fit": "D.n = getattr(D, 'n', 0) + 1", "score": "D.n"},
    "drawn on import": {"top": "VALUE = np.random.rand()"},
    "neighbour": {"top": "import state", "fit": "state.n += 1", "score": "state.n"},
    "on the path": {"top": "sys.path.append('lib'); import far", "fit": "far.n += 1", "score": "far.n"},
    "variable": {"fit": "os.environ['N'] = os.getenv('N', '') + 'x'", "score": "len(os.environ['N'])"},
    "folder": {"fit": "os.chdir('..')", "score": "len(os.getcwd())"},
    "numpy": {"fit": "np.setbufsize(np.getbufsize() + 16)", "score": "np.getbufsize()"},
}


@pytest.mark.parametrize("leak", LEAKS)
@settings(max_examples=3, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(order=st.permutations([0, 1, 2]))
def test_a_fits_scores_do_not_depend_on_the_fits_before_it(leak, order):
    tree({"d.py": detector(**LEAKS[leak]), "state.py": "n = 0", "lib/far.py": "n = 0"})
    method = find_method("d.py:D")
    alone = outcomes(method)[0]
    assert isinstance(alone, float), alone
    assert outcomes(method, order) == dict.fromkeys(order, alone)


def test_an_installed_class_starts_each_fit_with_its_own_attributes_and_defaults(monkeypatch):
    source = detector(
        arguments="w=np.zeros(1)", fit="self.w += 1; D.seen.append(1)", score="self.w[0] + len(D.seen)"
    )
    tree({"site-packages/leaky.py": source + "    seen = []"})
    monkeypatch.syspath_prepend("site-packages")
    assert outcomes(find_method("leaky.D"), [0, 1]) == {0: 2, 1: 2}


@pytest.mark.slow
def test_a_class_of_the_script_itself_trains_and_keeps_no_state():
    script = detector(top="SEEN = []", fit="SEEN.append(1)", score="len(SEEN)") + (
        "import sweeps\n"
        "sweeps.run('benchmark', datasets='wine', methods='__main__.D', executor='inline', no_report=True)"
    )
    subprocess.run([sys.executable, write("script.py", script)], check=True)
    keys = sweeps.load("results")["key"]
    assert [sweeps.load_scores("results", key)["score"].max() for key in keys] == [1, 1, 1]


@pytest.mark.slow
def test_what_refit_returns_can_be_pickled_and_opened_without_the_source():
    late = detector(score="2").replace("np.full(len(X), self.value)", "__import__('helper').f(X)")
    tree({"d.py": late.replace("return __import__('helper')", "import helper; return helper")})
    write("helper.py", "def f(X): return X[:, 1]")
    train_inline("benchmark", datasets="wine", seeds=0, methods=["d.py:D", "norm", "lof"])
    rows = np.random.default_rng(0).normal(size=(4, 13))
    detectors = [sweeps.refit("results", "benchmark", column=name) for name in ("d.py:D", "norm", "lof")]
    for name in ("d.py", "helper.py"):
        Path(name).unlink()
    script = "import pickle, sys; some, X = pickle.load(sys.stdin.buffer); "
    script += "print([one.decision_function(X).tolist() for one in some])"
    opened = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps((detectors, rows)))
    assert json.loads(opened) == [one.decision_function(rows).tolist() for one in detectors]
