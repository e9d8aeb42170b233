"""The model card: a README.md that says what a model is, how it scored and where it fails."""

import importlib.metadata
from collections.abc import Mapping

from etils import epath

from ttig import config as configs
from ttig.reports import tables
from ttig.storage import folders, results
from ttig.storage.exported import Exported

_CARD = """\
---
library_name: ttig
pipeline_tag: image-to-image
tags: [jax, gan, refinedgan]
---

# RefinedGAN: {name}, step {step:,}

It makes a {size}×{size} image that follows a mask and a caption. ttig {version} exported it.

```python
import ttig

model = ttig.load("MODEL")  # This folder, or its repository's id.
image = model.generate("mask.png", "your caption", seed=0)
```

## Data

The data set had {data}.{tuned} {masks}

## Scores

{scores}

## Limits

- {knows} It reads at most {max_words} words of a caption.{filtered}
- It draws only what its training images showed, and shares their biases. Their terms of use may apply to it.
- Scores compare only with others from the same data, judge, networks and number of samples.
- If `tagger.json` holds NLTK's English tagger, as it does for models of photos, NLTK's MIT licence applies to it.

## Config

These settings differ from the paper's recipe, `coco`. `ttig.json` has them all.

{settings}
"""


def write_up(model: Exported, run: epath.Path, toy_scores: Mapping[str, float] | None = None) -> str:
    """It names no path and quotes no caption, as cards get published."""
    fingerprints, config = folders.read_metadata(run, folders.Kind.RUN)["fingerprints"], model.config
    classes = ", ".join(f"{number} {tables.escaped(name)}" for number, name in enumerate(model.classes, start=1))
    filtered = " It drops all but nouns, adjectives, verbs and prepositions, so it cannot count or negate."
    tuned = " The model was fine-tuned from another run, whose data also shaped it."
    return _CARD.format(
        name=tables.escaped(config.name),
        step=model.step,
        size=config.generator.image_size,
        version=importlib.metadata.version("ttig"),
        data=fingerprints["data"],
        tuned=tuned if fingerprints["init-from"] else "",
        masks=f"Masks hold these class ids: 0 background, {classes}." if classes else "Masks are white on black.",
        scores="\n\n".join(_scores(model, run, toy_scores)) or "This step had not been scored by `ttig evaluate`.",
        knows=_knowledge_of_words(model),
        max_words=config.train.max_words,
        filtered=filtered if config.text.pos_filter else "",
        settings=_settings(model),
    )


def _knowledge_of_words(model: Exported) -> str:
    words = f"the {len(model.vocabulary.words):,} words in `vocabulary.json`"
    if not model.towers:
        return f"It knows only {words}."
    ((name, digest),) = model.towers.items()
    source = configs.defaults().pretrained.get(name, name)
    return f"It learnt {words}. To guess any other, it downloads `{source}` (hash {digest})."


def _scores(model: Exported, run: epath.Path, toy_scores: Mapping[str, float] | None) -> list[str]:
    """The latest result under each protocol, for exactly these weights."""
    weights = folders.digest(model.generator)
    lines = {results.protocol_key(line): line for line in results.read(run) if line["weights"] == weights}
    trained_on = folders.read_metadata(run, folders.Kind.RUN)["fingerprints"]["data"]
    found = []
    for line in lines.values():
        if line["protocol"]["data"] != trained_on:
            found.append("On **another data set** than it was trained on:")
        found.append(tables.one_result(line))
    if toy_scores:
        table = tables.markdown(list(toy_scores), [[f"{value:.3f}" for value in toy_scores.values()]])
        found.append(f"On unseen toy scenes, judged by their pixels:\n\n{table}")
    return found


def _settings(model: Exported) -> str:
    paper = configs.flatten(configs.defaults().to_dict())
    changed = {key: value for key, value in configs.flatten(model.settings).items() if value != paper.get(key, 0)}
    rows = [[f"`{key}`", str(value), str(paper.get(key, 0))] for key, value in changed.items() if key != "name"]
    return tables.markdown(["Setting", "This model", "`coco`"], rows) if rows else "None does."
