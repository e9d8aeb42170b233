"""Folders that stand in for the pretrained networks: random weights, under the real files' names and shapes."""

import json
import string

import numpy as np
import safetensors.numpy


def write_resnet18(folder, seed=0):
    rng, tensors = np.random.default_rng(seed), {}

    def unit(conv, norm, outputs, inputs, side):
        tensors[f"{conv}.weight"] = rng.normal(size=(outputs, inputs, side, side)) / side / inputs**0.5
        for part in ("weight", "bias", "running_mean", "running_var"):
            tensors[f"{norm}.{part}"] = rng.uniform(0.5, 1, outputs)

    unit("conv1", "bn1", 64, 3, 7)
    for block, inputs, outputs in (("layer1.0", 64, 64), ("layer1.1", 64, 64), ("layer2.0", 64, 128)):
        unit(f"{block}.conv1", f"{block}.bn1", outputs, inputs, 3)
        unit(f"{block}.conv2", f"{block}.bn2", outputs, outputs, 3)
    unit("layer2.0.downsample.0", "layer2.0.downsample.1", 128, 64, 1)
    return _save(folder, tensors)


def write_vgg(folder, seed=0):
    rng, tensors = np.random.default_rng(seed), {}
    for number, inputs, outputs in ((0, 3, 64), (2, 64, 64), (5, 64, 128), (7, 128, 128)):
        tensors[f"features.{number}.weight"] = rng.normal(size=(outputs, inputs, 3, 3)) / 2 / inputs**0.5
        tensors[f"features.{number}.bias"] = rng.normal(size=outputs) / 4
    return _save(folder, tensors)


def write_minilm(folder, seed=0):
    """Its word pieces are single letters."""
    rng, tensors = np.random.default_rng(seed), {}
    for table, rows in (("word", 30_522), ("position", 512), ("token_type", 2)):
        tensors[f"embeddings.{table}_embeddings.weight"] = rng.random((rows, 384), np.float32) - 0.5
    norms = ["embeddings.LayerNorm"]
    shapes = dict.fromkeys(("attention.self.query", "attention.self.key", "attention.self.value"), (384, 384))
    shapes |= {"attention.output.dense": (384, 384), "intermediate.dense": (1536, 384), "output.dense": (384, 1536)}
    for layer in (f"encoder.layer.{index}" for index in range(6)):
        norms += [f"{layer}.attention.output.LayerNorm", f"{layer}.output.LayerNorm"]
        for name, shape in shapes.items():
            tensors[f"{layer}.{name}.weight"] = (rng.random(shape, np.float32) - 0.5) / 20
            tensors[f"{layer}.{name}.bias"] = np.zeros(shape[0])
    for norm in norms:
        tensors[f"{norm}.weight"], tensors[f"{norm}.bias"] = np.ones(384), np.zeros(384)
    _save(folder, tensors)

    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *string.ascii_lowercase, *(f"##{x}" for x in string.ascii_lowercase)]
    model = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    model |= {"max_input_chars_per_word": 100, "vocab": {piece: number for number, piece in enumerate(pieces)}}
    tokenizer = dict.fromkeys(("truncation", "padding", "normalizer", "decoder"))
    tokenizer |= {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "BertPreTokenizer"}, "model": model}
    tokenizer["post_processor"] = {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def _save(folder, tensors):
    folder.mkdir(parents=True)
    safetensors.numpy.save_file({name: np.float32(x) for name, x in tensors.items()}, folder / "model.safetensors")
    return folder
