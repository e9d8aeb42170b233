"""A fitted mask probe. `evaluate` leaves one in its run, and `export` passes it on to the model."""

import json
from typing import NamedTuple

import numpy as np
from etils import epath

from ttig.storage import folders
from ttig.structs import Params

FILE = "probe.safetensors"


class Probe(NamedTuple):
    network: str  # The frozen backbone whose maps it reads,
    input_size: int  # at this size,
    digest: str  # and with the weights of this hash.
    params: Params

    @classmethod
    def parse(cls, content: bytes) -> "Probe":
        stored = folders.parse_weights(content)
        return cls(**json.loads(stored["about"].tobytes()), params=stored["params"])

    @classmethod
    def of_run(cls, run: epath.Path) -> "Probe | None":
        with folders.reading(run / FILE):
            return cls.parse((run / FILE).read_bytes()) if (run / FILE).exists() else None

    def save(self, folder: epath.Path) -> None:
        about = json.dumps({"network": self.network, "input_size": self.input_size, "digest": self.digest})
        folders.write_weights(folder / FILE, {"about": np.frombuffer(about.encode(), np.uint8), "params": self.params})
