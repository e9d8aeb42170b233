"""What only happens on several nodes, with stand-ins for their devices and processes."""

import os
import types

import jax
import numpy as np
import pytest
from jax.experimental import mesh_utils

from tests.support import TINY_FLAGS, logged, ttig_command
from ttig.runtime import hosts, sharding


def test_gpus_of_two_nodes_are_ordered_node_by_node():
    gpus = [
        types.SimpleNamespace(id=number, slice_index=number % 2, platform="gpu", device_kind="H100")
        for number in (3, 2, 1, 0)
    ]
    with pytest.raises(ValueError, match="multi-slice"):
        jax.make_mesh((4,), ("data",), devices=gpus)
    assert [gpu.id for gpu in sharding.in_mesh_order(gpus)] == [0, 2, 1, 3]


def test_each_slice_of_tpus_is_ordered_as_jax_orders_one():
    def chips(index):
        about = {"slice_index": index, "platform": "tpu", "device_kind": "TPU v5 lite", "core_on_chip": 0}
        places = [(x, y, 0) for y in range(4) for x in range(4)]
        return [
            types.SimpleNamespace(id=16 * index + n, coords=at, process_index=0, **about) for n, at in enumerate(places)
        ]

    ordered = [chip.id for chip in sharding.in_mesh_order(chips(1) + chips(0))]
    alone = [chip.id for chip in mesh_utils.create_device_mesh((16,), chips(0), allow_split_physical_axes=True)]
    assert ordered == alone + [16 + number for number in alone]


def test_training_on_two_slices_equals_training_on_one(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(type(jax.devices()[0]), "slice_index", property(lambda device: device.id % 2), raising=False)
    with pytest.raises(ValueError, match="multi-slice"):
        jax.make_mesh((4,), ("data",))
    assert [device.id for device in sharding.make_mesh().devices] == [0, 2, 1, 3]
    folders = "--data", trained / "data", "--encoders", trained / "encoders", "--workdir", tmp_path
    ttig_command("train", *folders, *TINY_FLAGS)
    actual, expected = (logged(run)["generator/total"][4] for run in (tmp_path, trained / "run"))
    np.testing.assert_allclose(actual, expected, rtol=1e-2)


def test_a_program_is_reloaded_only_with_the_cores_that_it_was_compiled_for(monkeypatch):
    def folder_with(cores):
        changes = {}
        config = types.SimpleNamespace(jax_compilation_cache_dir=None, update=changes.__setitem__)
        alone = {"default_backend": lambda: "cpu", "device_count": lambda: 1, "process_count": lambda: 1}
        monkeypatch.setattr(hosts, "jax", types.SimpleNamespace(config=config, **alone))
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores))
        hosts.cache_compilations()
        return changes["jax_compilation_cache_dir"]

    assert folder_with(1) == folder_with(1) != folder_with(2)


@pytest.mark.parametrize(("folder", "is_kept"), [(None, False), ("/tmp/xla", False), ("gs://bucket/xla", True)])
def test_several_hosts_cache_compilations_only_in_a_bucket(monkeypatch, folder, is_kept):
    changes = {}
    config = types.SimpleNamespace(jax_compilation_cache_dir=folder, update=changes.__setitem__)
    cluster = types.SimpleNamespace(config=config, default_backend=lambda: "gpu", process_count=lambda: 2)
    monkeypatch.setattr(hosts, "jax", cluster)
    hosts.cache_compilations()
    assert changes == ({} if is_kept else {"jax_enable_compilation_cache": False})
