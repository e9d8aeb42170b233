"""The files that all of ttig's folders share. Each folder's ttig.json gives its kind and format version."""

import contextlib
import enum
import hashlib
import json
import tempfile
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from etils import epath
from flax import traverse_util

from ttig.errors import UserError
from ttig.storage import buckets, files
from ttig.structs import Params
from ttig.text.tagging import Tagger
from ttig.text.vocabulary import Vocabulary

# Earlier versions lack some settings, whose defaults are what they were trained with, and hashes of the
# frozen networks. Versions 1 and 2 also lack a model's checksums.
FORMAT_VERSION = 4
METADATA = "ttig.json"
TAGGER = "tagger.json"
VOCABULARY = "vocabulary.json"


class Kind(enum.StrEnum):
    """A kind of folder, named after the command that writes it."""

    DATA = "prepare"
    ENCODERS = "pretrain"
    RUN = "train"
    MODEL = "export"
    JUDGE = "import-attngan"


def write_metadata(folder: epath.Path, kind: Kind, **content: Any) -> None:
    write_json(folder / METADATA, {"written_by": kind, "format_version": FORMAT_VERSION, **content}, indent=2)


def read_metadata(folder: epath.Path, kind: Kind) -> dict[str, Any]:
    if not folder.exists():
        raise UserError(f"{folder} does not exist. It should be a folder written by `ttig {kind}`.")
    if not is_ours(folder):
        raise UserError(f"{folder} has no {METADATA}, so it is not a folder written by `ttig {kind}`.")
    metadata = read_json(folder / METADATA)
    with reading(folder / METADATA):
        writer, version = metadata["written_by"], int(metadata["format_version"])
    if writer != kind:
        raise UserError(f"{folder} was written by `ttig {writer}`. Name a folder written by `ttig {kind}`.")
    if version > FORMAT_VERSION:
        raise UserError(
            f"{folder} has format version {version}, and this ttig reads up to {FORMAT_VERSION}. Upgrade ttig."
        )
    return metadata


def kind_of(folder: epath.Path) -> str | None:
    return read_json(folder / METADATA)["written_by"] if is_ours(folder) else None


def is_ours(folder: epath.Path) -> bool:
    return folder.is_dir() and (folder / METADATA).exists()


def require_unused(folder: epath.Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(not files.is_draft(entry) for entry in folder.iterdir())):
        raise UserError(f"{folder} already exists and is not empty. Name a new folder, or delete this one.")


@contextlib.contextmanager
def creating(folder: epath.Path) -> Iterator[epath.Path]:
    """Yields a draft that becomes `folder` only once complete, so an interrupted write never looks finished."""
    require_unused(folder)
    if files.is_remote(folder):  # A bucket cannot rename a folder. There, the metadata marks completion.
        with tempfile.TemporaryDirectory() as local:
            yield epath.Path(local)
            buckets.copy_tree(epath.Path(local), folder, last=METADATA)
        return
    folder = folder.resolve()
    with files.alone_in(folder):
        require_unused(folder)  # Another command may have finished it just now.
        draft = files.new_draft(folder)
        try:
            yield draft
            if folder.exists():
                # Moving the files keeps a folder that is a mount point or a shell's current one.
                for file in sorted(draft.iterdir(), key=lambda file: file.name == METADATA):
                    file.rename(folder / file.name)
            else:
                draft.rename(folder)
        finally:
            draft.rmtree(missing_ok=True)


def write_json(path: epath.Path, content: Any, indent: int | None = None) -> None:
    """Without `indent` it has no line end, which Git could convert and so change the file's checksum."""
    line_end = "\n" if indent else ""
    files.write(path, (json.dumps(content, indent=indent) + line_end).encode())


def read_json(path: epath.Path) -> Any:
    with reading(path):
        return json.loads(path.read_bytes())


def write_weights(path: epath.Path, params: Params) -> None:
    flat = traverse_util.flatten_dict(jax.device_get(params), sep="/")
    files.write(path, safetensors.numpy.save({name: np.array(value, order="C") for name, value in flat.items()}))


def read_weights(path: epath.Path) -> Params:
    with reading(path):
        return parse_weights(path.read_bytes())


def parse_weights(content: bytes) -> Params:
    return traverse_util.unflatten_dict(safetensors.numpy.load(content), sep="/")


def read_bytes(path: epath.Path) -> bytes:
    with reading(path):
        return path.read_bytes()


def digest(*arrays: Params) -> str:
    """Tells weights apart, wherever they are stored."""
    hashed = hashlib.sha256()
    for array in jax.tree.leaves(arrays):
        hashed.update(np.asarray(array).tobytes())
    return hashed.hexdigest()[:16]


def write_text_tools(folder: epath.Path, tagger: Tagger, vocabulary: Vocabulary) -> None:
    write_json(folder / TAGGER, tagger.to_json())
    write_vocabulary(folder, vocabulary.words)


def write_vocabulary(folder: epath.Path, words: list[str]) -> None:
    write_json(folder / VOCABULARY, words)


def read_tagger(folder: epath.Path) -> Tagger:
    with reading(folder / TAGGER):
        return parse_tagger((folder / TAGGER).read_bytes())


def parse_tagger(content: bytes) -> Tagger:
    return Tagger.from_json(json.loads(content))


def read_vocabulary(folder: epath.Path) -> Vocabulary:
    with reading(folder / VOCABULARY):
        return parse_vocabulary((folder / VOCABULARY).read_bytes())


def parse_vocabulary(content: bytes) -> Vocabulary:
    return Vocabulary(json.loads(content))


@contextlib.contextmanager
def reading(path: epath.Path) -> Iterator[None]:
    """Blames the file for whatever goes wrong in making sense of it."""
    try:
        yield
    except UserError:
        raise
    except FileNotFoundError:
        raise UserError(f"{path} is missing. Copy or write its folder again.") from None
    except (ValueError, KeyError, TypeError, AttributeError, safetensors.SafetensorError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is damaged ({reason}). Copy or write its folder again.") from error
