"""The Python calls. tests/training/test_fit.py has `ttig.fit`."""

import importlib
import inspect
import re
import shutil
import subprocess
import sys

import pytest

import ttig
from tests.support import TINY
from ttig.sampling.model import Model

# All that the released docs, notebooks and configs show.
RELEASED = {
    "ttig": ["UserError", "config", "load"],
    "ttig.config": ["Config", "defaults", "load", "with_batch_sizes"],
    "ttig.demo": ["launch"],
    "ttig.notebook": ["row", "run"],
}
RELEASED_OF_A_MODEL = ["compose", "edit", "generate", "interpolate", "read_caption", "read_mask", "trace"]
RELEASED_OF_A_MODEL += ["classes", "config", "size", "vocabulary"]


def public_functions():
    modules = RELEASED | {"ttig": ttig.__all__, "ttig.config": [*RELEASED["ttig.config"], "from_dict"]}
    found = [getattr(importlib.import_module(module), name) for module, names in modules.items() for name in names]
    found += [getattr(Model, name) for name in vars(Model) if not name.startswith("_")]
    return list(filter(inspect.isroutine, found))


def test_every_released_name_is_still_there(trained):
    for module, names in RELEASED.items():
        exec(f"from {module} import {', '.join(names)}", {})
    assert set(RELEASED_OF_A_MODEL) <= set(dir(ttig.load(trained / "model")))


@pytest.mark.parametrize("function", public_functions(), ids=lambda function: function.__name__)
def test_a_public_function_describes_its_arguments_and_its_result(function):
    signature, doc = inspect.signature(function), inspect.getdoc(function)
    described = re.findall(r"^    \**(\w+): ", doc.partition("Args:")[2].partition("Returns:")[0], re.MULTILINE)
    assert described == [name for name in signature.parameters if name != "self"]
    assert ("Returns:" in doc) == (signature.return_annotation is not None)


def test_importing_ttig_starts_no_library():
    script = "import sys, ttig; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"jax", "numpy", "tensorflow"} & set(modules)


def test_errors_name_the_calls_arguments(trained, tmp_path):
    with pytest.raises(ttig.UserError, match=r'Set it with overrides\["train.steps"\]=VALUE'):
        ttig.fit("list.csv", tmp_path, overrides={"train.steps": 0})
    with pytest.raises(ttig.UserError, match=r"train.steps='9' must be of type int"):
        ttig.fit("list.csv", tmp_path, overrides={"train.steps": "9"})
    with pytest.raises(ttig.UserError, match=r"workdir=None must be a path"):
        ttig.fit("list.csv", None)
    with pytest.raises(ttig.UserError, match=r"`source` a--workdir\.csv does not exist"):
        ttig.fit("a--workdir.csv", tmp_path)
    run = shutil.copytree(trained / "run", tmp_path / "run")
    with pytest.raises(ttig.UserError, match=r"seed was 0 and is now 1\. Undo that, or name a new `workdir`"):
        ttig.train(trained / "data", trained / "encoders", run, config="toy", overrides=TINY | {"seed": 1})
    with pytest.raises(ttig.UserError, match="samples=-1 must be a whole number"):
        ttig.evaluate(run, samples=-1)
