"""Code that is named as `file.py:name`."""

import copy
import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import write

from mcm import InputError
from mcm.model import config, masking
from mcm.user_code import UserCode


def test_it_is_text_that_carries_its_source_to_a_process_without_the_files():
    Path("lab").mkdir()
    write("lab/mine.py", "def double(x):\n    import helper\n    return helper.FACTOR * x")
    write("lab/helper.py", "FACTOR = 2")
    code = UserCode.read("lab/mine.py:double")
    assert json.dumps(code) == '"mine.py:double"'
    assert code.reference == f"{Path.cwd()}/lab/mine.py:double"
    assert copy.deepcopy(code).digest == code.digest

    write("lab/helper.py", "FACTOR = 3")
    assert UserCode.read("lab/mine.py:double") != code
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).load()(21))"
    assert subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(code)).strip() == b"42"


def test_reading_runs_nothing_and_mistakes_name_their_cause():
    code = UserCode.read(write("loud.py", "raise SystemExit('ran')") + ":f")
    with pytest.raises(InputError, match=r"Cannot load loud\.py: SystemExit: ran"):
        code.load()
    with pytest.raises(InputError, match=r"no file absent\.py"):
        UserCode.read("absent.py:f")
    with pytest.raises(InputError, match="SyntaxError"):
        UserCode.read(write("typo.py", "def f(:") + ":f")
    with pytest.raises(InputError, match="Did you mean metric"):
        UserCode.read(write("m.py", "def metric(): pass") + ":metrik").load()


def test_two_files_with_the_same_text_both_load():
    for file in ("first.py", "second.py"):
        assert UserCode.read(write(file, "def where(): return __file__") + ":where").load()().endswith(file)


@pytest.mark.parametrize(
    "patch",
    [
        "masking.MASKING_CLASSES['learned'] = masking.Gumbel",
        "masking.MASKING_CLASSES = {}",
        "masking.Learned.squash = masking.Gumbel.squash",
        "masking.Zero.apply = masking.Shuffle.apply",
        "masking.DROP_PROBABILITY = 0.9",
        "config.PARAMETERS['lr'] = None",
        "masking.DROP_PROBABILITY = 0.9; 1 / 0",
    ],
)
def test_a_file_that_patches_the_package_is_refused_and_changes_nothing(patch):
    def built_ins():
        holders = [vars(masking), vars(masking.Learned), vars(masking.Zero)]
        return [dict(holder) for holder in [*holders, masking.MASKING_CLASSES, config.PARAMETERS]]

    before = built_ins()
    code = UserCode.read(
        write("p.py", f"from mcm.model import config, masking\n{patch}\ndef f(): pass") + ":f"
    )
    for _ in range(2):
        with pytest.raises(InputError, match=r"Cannot load p\.py"):
            code.load()
        assert built_ins() == before
