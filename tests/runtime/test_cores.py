import os

import jax
import pytest

from ttig import build, config
from ttig.runtime import cores, memory


@pytest.mark.parametrize(
    ("most", "cpus", "batch_sizes", "chosen", "plugin", "expected"),
    [
        (2, 8, (256, 16), -1, False, [2]),
        (8, 6, (256, 12), -1, False, [4]),
        (2, 8, (256, 7), -1, False, []),
        (2, 1, (256, 16), -1, False, []),
        (2, 8, (256, 16), 1, False, []),
        (2, 8, (256, 16), -1, True, []),
    ],
)
def test_the_number_of_devices(monkeypatch, most, cpus, batch_sizes, chosen, plugin, expected):
    counts = []
    with monkeypatch.context() as patch:
        patch.setattr(os, "sched_getaffinity", lambda _: range(cpus))
        patch.setattr(cores, "_has_accelerator_plugin", lambda: plugin)
        patch.setattr(memory, "share_one_heap", lambda: None)
        patch.setattr(type(jax.config), "values", {"jax_num_cpu_devices": chosen})
        patch.setattr(jax.config, "update", lambda _, count: counts.append(count))
        cores.split(most, *batch_sizes)
    assert counts == expected


@pytest.mark.parametrize(
    ("setting", "capable", "training", "expected"),
    [
        ("auto", True, True, "bfloat16"),
        ("auto", True, False, "float32"),
        ("auto", False, True, "float32"),
        ("float32", True, True, "float32"),
    ],
)
def test_a_cpu_trains_in_bfloat16_if_it_can(monkeypatch, setting, capable, training, expected):
    monkeypatch.setattr(cores, "have_bfloat16", lambda: capable)
    settings = config.load("toy", [f"--config.precision={setting}"])
    assert build.networks(settings, 9, training=training).generator.dtype == expected
