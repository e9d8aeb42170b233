"""`ttig inspect`: what a prepared data set holds, and what the networks will see of it."""

import io
from collections import Counter
from collections.abc import Iterator

import numpy as np
from PIL import Image
from tqdm.auto import tqdm

from ttig.config import Config
from ttig.data.pipeline import Pipeline
from ttig.data.schema import Example, Prepared
from ttig.imaging import sheets
from ttig.text.vocabulary import Fate

SAMPLE = 2_000  # Photos per split behind the statistics, evenly spaced, so that any data set takes seconds.

_SHEET_ROWS, _SHEET_PAIRS = 6, 4
_COMMONEST = 10


def describe(data: Prepared, config: Config) -> Iterator[str]:
    """Lines of text. The config decides which words are dropped."""
    yield f"vocabulary: {len(data.vocabulary.words):,} words; classes: {len(data.classes)}"
    for split in filter(data.count, data.report["splits"]):
        yield f"\n{split}: {data.count(split):,} photos, {data.count(split, 'captions'):,} captions"
        yield from (f"  {line}" for line in _statistics(data, split, config))


def sheet(data: Prepared, config: Config) -> np.ndarray:
    """The first training examples after augmentation, each with its mask and kept words."""
    pipeline = Pipeline(data, data.vocabulary, config, _SHEET_PAIRS, config.train.max_words)
    rows = []
    for batch in pipeline.batches("train", stop=_SHEET_ROWS):
        row = []
        for image, segmentation, word_ids, _ in zip(*map(np.asarray, batch), strict=True):
            present = ", ".join(data.classes[number - 1] for number in np.unique(segmentation) if number)
            row += [sheets.Cell(image, data.vocabulary.spell(word_ids)), sheets.Cell(segmentation, present)]
        rows.append(row)
    return sheets.draw(["photo, kept words", "mask, classes"] * _SHEET_PAIRS, rows)


def _statistics(data: Prepared, split: str, config: Config) -> Iterator[str]:
    records = data.records(split)
    indices = np.linspace(0, len(records) - 1, min(SAMPLE, len(records))).astype(int).tolist()
    coverage, readings = [], []
    for index in tqdm(indices, split, leave=False, disable=None):
        example = Example.parse(records[index])
        coverage.append(float(np.mean(np.asarray(Image.open(io.BytesIO(example.segmentation))) > 0)))
        for _, tagged in example.captions:
            readings.append(data.vocabulary.read(tagged, config.train.max_words, config.text.pos_filter))

    if len(indices) < len(records):
        yield f"(the rest is from {len(indices):,} of the photos)"
    yield f"words per caption: {_spread([len(reading.words) for reading in readings], '.0f')}"
    yield f"kept words per caption: {_spread([len(reading.having(Fate.KEPT)) for reading in readings], '.0f')}"
    for fate in (Fate.FILTERED, Fate.UNKNOWN, Fate.CUT_OFF):
        dropped = Counter(word for reading in readings for word in reading.having(fate))
        commonest = ", ".join(f"{word} ({count:,})" for word, count in dropped.most_common(_COMMONEST))
        yield f"most often {fate}: {commonest or 'none'}"
    empty, full = coverage.count(0), coverage.count(1)
    yield f"mask coverage: {_spread(coverage, '.1%')}; {empty:,} empty, {full:,} full"


def _spread(values: list[float], style: str) -> str:
    points = zip(("least", "median", "95th percentile", "most"), np.percentile(values, (0, 50, 95, 100)), strict=True)
    return ", ".join(f"{name} {value:{style}}" for name, value in points)
