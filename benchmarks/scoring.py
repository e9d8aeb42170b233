"""Times IS, FID and KID of two sets of pictures beside torch-fidelity: python -m benchmarks.scoring --source PHOTOS."""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.processes import alone, peak_gb

SIZE = 256


def crops(source: Path, count: int) -> np.ndarray:
    """Two sets of random crops, each of its own half of the photos."""
    rng, files = np.random.default_rng(0), sorted(source.glob("*/*.jpg"))

    def crop(file: Path) -> np.ndarray:
        photo = Image.open(file).convert("RGB")
        left, top = (int(rng.integers(max(side - SIZE, 1))) for side in photo.size)
        return np.asarray(photo.crop((left, top, left + SIZE, top + SIZE)))

    return np.array([[crop(half[i % len(half)]) for i in range(count)] for half in (files[::2], files[1::2])])


def write_weights(file: Path) -> None:
    """The 2015 graph's layout, filled with torchvision's convolutions and a random head."""
    import torch

    from ttig import config
    from ttig.storage.importers import pretrained

    tensors = dict(pretrained.read(config.defaults().pretrained.inception, "inception"))
    head = np.random.default_rng(0).normal(0, 0.1, (1008, 2048)).astype(np.float32)
    torch.save({k: torch.tensor(v) for k, v in (tensors | {"fc.weight": head, "fc.bias": head[:, 0]}).items()}, file)


def time_ours(sets: np.ndarray, weights: Path) -> dict[str, float]:
    import jax
    import torch  # noqa: F401  # It reads the weights. Imports are timed on neither side.

    from ttig.evaluation.classifier import Classifier, default_batch_size
    from ttig.metrics import distributions
    from ttig.runtime import sharding

    start = time.perf_counter()
    classifier = Classifier.load(str(weights))
    look, params = sharding.jit(classifier.features), jax.device_put(classifier.params)
    batches = len(sets[0]) // default_batch_size()  # torch-fidelity has its default too.
    a, b = (np.concatenate([look(params, batch) for batch in np.split(each, batches)]) for each in sets)
    inception = distributions.InceptionScore(10, len(classifier.head))
    inception.add(classifier.logits(a), np.arange(len(a)) * 10 // len(a))
    fid, kid = distributions.frechet_distance(a, b), distributions.kernel_distance(a, b)
    scores = {"is": inception.by_split().mean(), "fid": fid.value, "kid": kid.value}
    return scores | {"seconds": time.perf_counter() - start, "peak_gb": peak_gb()}


def time_torch_fidelity(sets: np.ndarray, weights: Path) -> dict[str, float]:
    import torch
    import torch_fidelity

    class Pictures(torch.utils.data.TensorDataset):
        def __getitem__(self, index: int) -> torch.Tensor:
            return self.tensors[0][index]

    start = time.perf_counter()
    a, b = (Pictures(torch.tensor(each).movedim(-1, 1)) for each in sets)
    found = torch_fidelity.calculate_metrics(
        input1=a,
        input2=b,
        isc=True,
        fid=True,
        kid=True,
        kid_subsets=1,
        kid_subset_size=len(a),
        samples_shuffle=False,
        feature_extractor_weights_path=str(weights),
        cuda=torch.cuda.is_available(),
        cache=False,
        save_cpu_ram=True,  # No loader processes: the pictures are in memory.
        verbose=False,
    )
    names = {"is": "inception_score_mean", "fid": "frechet_inception_distance", "kid": "kernel_inception_distance_mean"}
    scores = {ours: found[theirs] for ours, theirs in names.items()}
    return scores | {"seconds": time.perf_counter() - start, "peak_gb": peak_gb()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, required=True, help="a folder of folders of JPEG photos")
    parser.add_argument("--count", type=int, default=320, help="pictures in each set: a multiple of 32")
    args = parser.parse_args()
    sets = crops(args.source, args.count)
    with tempfile.TemporaryDirectory() as scratch:
        alone(write_weights, weights := Path(scratch, "inception.pth"))
        results = {"ours": alone(time_ours, sets, weights), "torch_fidelity": alone(time_torch_fidelity, sets, weights)}
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
