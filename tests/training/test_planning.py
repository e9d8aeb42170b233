"""What can be known about accelerators without one."""

import re

import pytest

from tests.processes import Process
from tests.support import TINY_FLAGS, tiny_config
from ttig import config
from ttig.runtime import sharding
from ttig.training import planning


@pytest.mark.parametrize(
    ("name", "devices", "batch_size", "shard"),
    [
        pytest.param("coco", 8, 64, False, marks=pytest.mark.thorough),
        pytest.param("coco", 32, 256, False, marks=pytest.mark.thorough),
        ("coco", 256, 1024, True),
        ("coco_fast", 32, 256, False),
    ],
)
def test_the_step_lowers_for_tpu_and_cuda(name, devices, batch_size, shard):
    settings = config.load(name, [f"--config.train.batch_size={batch_size}"])
    settings.memory.update(shard_state=shard, rematerialise=shard)
    text = planning.AbstractStep(settings).lower(sharding.abstract_mesh(devices), ["tpu", "cuda"]).as_text()
    assert f"mhlo.num_partitions = {devices} " in text
    assert set(re.findall(r"custom_call @(\w+)", text)) <= {"cu_threefry2x32_ffi"}  # A host callback would be one.
    assert not re.search(r"[<x]f64>", text)
    convolutions = re.findall(r"stablehlo.convolution.*-> tensor<[\dx]+(\w+)>", text)
    assert set(convolutions) == {"bf16"}


@pytest.mark.thorough
def test_with_sharded_state_only_weights_are_gathered():
    settings = tiny_config({"memory.shard_state": True, "train.batch_size": 28, "train.damsm_group": 14})
    program = planning.AbstractStep(settings).lower(sharding.make_mesh(), ["cpu"]).compile().as_text()
    gathered = [each.shape for each in planning.exchanges(program) if each.operation == "all-gather"]
    assert (3, 3, 8, 16) in gathered
    # No width is a multiple of 7, so those axes are the batch's.
    assert not [shape for shape in gathered if any(axis % 7 == 0 for axis in shape) and shape.count(16) >= 2]


def test_collectives_are_read_from_the_program():
    program = """
      %a = (f32[3,4]{1,0}, /*index=1*/bf16[5]{0}, f32[]) all-reduce(%x, %y, %z), channel_id=1
      %b = f32[3,4]{1,0} get-tuple-element(%a), index=0
      %c = pred[8]{0} all-gather(%all-reduce.1), dimensions={0}
    """
    assert [each.size for each in planning.exchanges(program)] == [48, 10, 4, 8]


def test_plan_finds_that_each_gradient_is_exchanged(tmp_path):
    command = "plan", *TINY_FLAGS, "--config.discriminator.width=64", "--devices"
    with Process(tmp_path / "log", [*command, 3]) as process:
        assert "does not split over 3 devices" in process.finish(1)
    with Process(tmp_path / "log", [*command, 2]) as process:
        output = process.finish()
    parameters, exchanged = (
        float(re.search(pattern, output)[1]) for pattern in (r"discriminators ([\d.]+) M", r"all-reduce ([\d.]+)")
    )
    assert 4 * parameters <= exchanged <= 12 * parameters  # Four bytes, for up to three uses of a weight.
