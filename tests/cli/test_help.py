import argparse
import shlex
import subprocess
import sys

import pytest

from ttig.cli.main import make_parser


def parsers(parser):
    yield parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for child in action.choices.values():
                yield from parsers(child)


@pytest.mark.parametrize("parser", list(parsers(make_parser())), ids=lambda parser: parser.prog)
def test_each_help_ends_in_examples_that_parse(parser):
    _, examples = parser.format_help().split("example:\n")
    assert examples.strip().startswith(parser.prog)
    for example in examples.splitlines():
        _, overrides = make_parser().parse_known_args(shlex.split(example)[1:])
        assert all(flag.startswith("--config.") for flag in overrides)


def test_help_imports_no_large_library():
    script = "import sys; from ttig.cli.main import make_parser; make_parser().format_help(); print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"jax", "numpy", "tensorflow", "gradio", "etils"} & set(imported)
