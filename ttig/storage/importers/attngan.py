"""Converts AttnGAN's published DAMSM encoders and vocabulary into a judge for R-precision."""

import numpy as np
from etils import epath

from ttig.errors import UserError
from ttig.models.backbones import inception
from ttig.models.towers import Tensors
from ttig.storage import folders
from ttig.storage.importers import pytorch
from ttig.structs import Params

WEIGHTS = "judge.safetensors"


def convert(text_file: epath.Path, image_file: epath.Path, captions_file: epath.Path, out: epath.Path) -> None:
    folders.require_unused(out)
    words = _words(captions_file)
    weights = {}
    for name, file, rename in (("text_encoder", text_file, _text), ("image_encoder", image_file, _image)):
        try:
            weights[name] = rename(pytorch.read_state_dict(file))
        except KeyError as error:
            raise UserError(f"{file} is not AttnGAN's {name.replace('_', ' ')}: it has no {error}.") from None
    if (ids := len(weights["text_encoder"]["embedding"]["embedding"])) != len(words) + 1:
        raise UserError(f"{text_file} has {ids:,} word ids, but {captions_file} has {len(words) + 1:,}. Use one pair.")
    with folders.creating(out) as draft:
        folders.write_weights(draft / WEIGHTS, weights)
        folders.write_vocabulary(draft, words)
        folders.write_metadata(draft, folders.Kind.JUDGE)


def _words(file: epath.Path) -> list[str]:
    """The file is [train captions, test captions, word by id, id by word]. Id 0 is padding there too."""
    match pytorch.read_plain_pickle(file):
        case [_, _, dict(words), _] if set(words) == set(range(len(words))):
            return [str(words[number]) for number in range(1, len(words))]
    raise UserError(f"{file} is not AttnGAN's captions.pickle: it has no numbered words.")


def _text(state: Tensors) -> Params:
    params: Params = {"embedding": {"embedding": state["encoder.weight"]}}
    for direction, layer in (("forward", "l0"), ("backward", "l0_reverse")):
        inputs, hidden = (np.split(state[f"rnn.weight_{side}h_{layer}"], 4) for side in "ih")
        biases = np.split(state[f"rnn.bias_ih_{layer}"] + state[f"rnn.bias_hh_{layer}"], 4)
        params[direction] = {}
        for gate, from_input, from_hidden, bias in zip("ifgo", inputs, hidden, biases, strict=True):
            params[direction][f"i{gate}"] = {"kernel": from_input.T}
            params[direction][f"h{gate}"] = {"kernel": from_hidden.T, "bias": bias}
    return params


def _image(state: Tensors) -> Params:
    """Its Inception is its own: pre-training moved the BatchNorm statistics."""
    return {
        "regions": {"kernel": state["emb_features.weight"][:, :, 0, 0].T},
        "overall": {"kernel": state["emb_cnn_code.weight"].T, "bias": state["emb_cnn_code.bias"]},
        "backbone": inception.convert(state),
    }
