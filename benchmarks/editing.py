"""Scores a toy model's edits and captions per region: python -m benchmarks.editing --model MODEL."""

import argparse
import dataclasses
import json

import numpy as np
from scipy import ndimage

import ttig
from ttig.data.sources import toy
from ttig.evaluation import toy_scores
from ttig.sampling.model import Model

MARGIN = 4  # Pixels beyond a region that an edit may touch.


def score_edits(model: Model, scenes: list[toy.Scene]) -> dict[str, float]:
    """Only the colour word changes. `seam` is the gradient around the region's border, over a fresh sample's."""
    recoloured = [toy_scores.recoloured(scene, seed) for seed, scene in enumerate(scenes)]
    objects, seeds = np.stack([scene.objects for scene in scenes]), range(len(scenes))
    old, new = ([scene.caption for scene in each] for each in (scenes, recoloured))
    before, fresh = model.generate(objects, old, seeds), model.generate(objects, new, seeds)
    edited = np.stack(list(map(model.edit, objects, old, new, seeds)))
    outside, inside = (np.stack(list(map(ndimage.distance_transform_edt, x))) for x in (~objects, objects))

    def gradient(pictures: np.ndarray) -> float:
        slopes = np.gradient(pictures.astype(np.float32), axis=(1, 2))
        return float(np.hypot(*slopes)[(outside <= MARGIN) & (inside <= 1)].mean())

    return {
        "change_outside": float(np.abs(edited.astype(np.int16) - before)[outside > MARGIN].mean()),
        "change_outside_by_resampling": float(np.abs(fresh.astype(np.int16) - before)[outside > MARGIN].mean()),
        "new_colour": float(np.mean(toy_scores.commonest_names(edited, objects) == [s.colour for s in recoloured])),
        "seam": gradient(edited) / gradient(fresh),
    }


def score_parts(model: Model, scenes: list[toy.Scene]) -> dict[str, float]:
    """Each scene's objects, in another colour, go in front of the last scene's, unless they hide most of them."""
    right = []
    for seed, (back, front) in enumerate(zip(np.roll(np.array(scenes), 1), scenes, strict=True)):
        front = toy_scores.recoloured(dataclasses.replace(front, colour=back.colour), seed)
        visible = back.objects & ~front.objects
        if visible.sum() >= back.objects.sum() / 2:
            parts = [(s.objects, dataclasses.replace(s, wording="{thing}").caption) for s in (back, front)]
            picture = model.compose(parts, toy.GROUNDS[front.ground].phrase, seed)
            regions = np.stack([visible, front.objects, ~(back.objects | front.objects)])
            found = toy_scores.commonest_names(np.stack([picture] * 3), regions)
            right.append(found == [back.colour, front.colour, front.ground])
    both, setting = np.array(right)[:, :2].all(axis=1), np.array(right)[:, 2]
    return {"pairs": len(right), "both_colours": float(both.mean()), "setting": float(setting.mean())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="a model of the toy world")
    model, scenes = ttig.load(parser.parse_args().model), toy_scores.unseen_scenes()
    print(json.dumps(score_edits(model, scenes) | score_parts(model, scenes), indent=2))


if __name__ == "__main__":
    main()
