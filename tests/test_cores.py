import os

import jax
import pytest

from ttig import cores, memory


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
