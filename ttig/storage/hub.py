"""Finds the folder of a model, which may come with ttig or be a repository on Hugging Face."""

import importlib.resources
import os
import re

from etils import epath

from ttig.errors import UserError
from ttig.storage import exported, folders

FLOWERS = "flowers"  # The model that comes with ttig. A user's own of that name, in the current folder, goes first.

_REPOSITORY = re.compile(r"(?P<prefix>hf://)?(?P<id>(?P<owner>\w[\w-]*)/\w[\w.-]*)(?:@(?P<revision>.+))?", re.ASCII)


def model_folder(name: str | os.PathLike[str]) -> epath.Path:
    """A string "owner/name[@revision]" is a repository, unless "owner" is here: then it is a path, perhaps misspelt."""
    if not isinstance(name, str | os.PathLike) or "\0" in str(name):
        raise UserError(f"A model is named by its folder or its Hugging Face repository, and {name!r} is neither.")
    if name == FLOWERS and folders.kind_of(epath.Path(FLOWERS)) not in (folders.Kind.MODEL, folders.Kind.RUN):
        return epath.Path(str(importlib.resources.files("ttig") / "shipped" / FLOWERS))
    found = _REPOSITORY.fullmatch(name) if isinstance(name, str) else None
    if not found or (not found["prefix"] and os.path.lexists(found["owner"])):
        return epath.Path(name).expanduser()
    from huggingface_hub import errors

    def fetch(file: str, revision: str | None) -> epath.Path:
        try:
            return download(found["id"], file, revision)
        except errors.RepositoryNotFoundError as error:
            raise UserError(
                f"{name} is neither a folder nor a Hugging Face repository. If it is private, run `hf auth login`."
            ) from error
        except errors.RemoteEntryNotFoundError as error:
            raise UserError(f"{name} on Hugging Face has no {file}, so it is not a whole ttig model.") from error
        except (OSError, ValueError) as error:
            reason = str(error).strip().splitlines()[0]
            raise UserError(
                f"{name} is not a folder, and cannot be fetched from Hugging Face: {reason}\n"
                "To work offline, copy the model's folder here, and name that."
            ) from error

    snapshot = fetch(folders.METADATA, found["revision"]).parent  # The cache names it after its commit.
    for file in exported.files_named_by(folders.read_metadata(snapshot, folders.Kind.MODEL)):
        fetch(file, snapshot.name)
    return snapshot


def download(repository: str, file: str, revision: str | None = None) -> epath.Path:
    """Any failure of the network is an OSError."""
    import huggingface_hub

    try:
        return epath.Path(huggingface_hub.hf_hub_download(repository, file, revision=revision))
    except (OSError, ValueError):
        raise
    except Exception as error:  # Once its retries run out, it passes on its HTTP library's own errors, or Xet's.
        raise OSError(f"the download failed ({type(error).__name__}: {error})") from error
