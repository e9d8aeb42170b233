"""Two conveniences for notebooks."""

import os
import subprocess
import sys

import numpy as np
from PIL import Image

from ttig.errors import UserError
from ttig.imaging import sheets


def run(*args: str | int | os.PathLike[str]) -> None:
    """Runs a ttig command, such as `run("prepare", "toy", "--out", DATA)`, and shows its output.

    Unlike with `!ttig`, a failure stops the notebook, no argument needs quoting, and interrupting the cell makes
    training save first. It has a process of its own, which cannot use a TPU once the notebook has. So beside a
    loaded model, train and score with `ttig.fit` and the other Python calls.

    Args:
        *args: The words that would follow `ttig`.
    """
    command = [sys.executable, "-u", "-m", "ttig", *map(str, args)]
    # In a session of its own, it does not get the SIGINT that Jupyter sends to the kernel's whole group.
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace", start_new_session=True
    ) as process:
        assert process.stdout
        try:
            for line in process.stdout:
                print(line, end="", flush=True)
        except KeyboardInterrupt:
            process.terminate()
            print(process.stdout.read(), end="")
            raise
    if process.returncode:
        raise UserError(f"`ttig {args[0]}` failed with status {process.returncode}. Its output, above, says why.")


def row(**pictures: np.ndarray) -> Image.Image:
    """Lays pictures side by side.

    Args:
        **pictures: Pictures and masks, each under the name that is to head it.

    Returns:
        One picture, which a notebook shows as a cell's last value.
    """
    return Image.fromarray(sheets.draw(list(pictures), [list(map(sheets.Cell, pictures.values()))]))
