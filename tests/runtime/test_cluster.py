"""What only happens on several nodes, with stand-ins for their devices and processes."""

import types

import jax
import pytest
from jax.experimental import mesh_utils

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


@pytest.mark.parametrize(("folder", "is_kept"), [(None, False), ("/tmp/xla", False), ("gs://bucket/xla", True)])
def test_several_hosts_cache_compilations_only_in_a_bucket(monkeypatch, folder, is_kept):
    changes = {}
    config = types.SimpleNamespace(jax_compilation_cache_dir=folder, update=changes.__setitem__)
    cluster = types.SimpleNamespace(config=config, default_backend=lambda: "gpu", process_count=lambda: 2)
    monkeypatch.setattr(hosts, "jax", cluster)
    hosts.cache_compilations()
    assert changes == ({} if is_kept else {"jax_enable_compilation_cache": False})
