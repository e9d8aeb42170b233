"""Writes any source as a prepared data set: in parallel, in constant memory, and all or nothing."""

import collections
import contextlib
import dataclasses
import functools
import hashlib
import io
import os
from collections.abc import Callable, Container, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from etils import epath
from PIL import Image
from tqdm.auto import tqdm

from ttig.data import schema
from ttig.data.source import SPLITS, TEST, LeftOut, Pair, Record, Source
from ttig.errors import UserError
from ttig.storage import folders
from ttig.text.tagging import Tagged
from ttig.text.vocabulary import Vocabulary

_JPEG_QUALITY = 95
_MAX_WORKERS = 16  # Pillow releases the GIL, but tagging does not, so more threads only queue.


class _Encoded(NamedTuple):
    serialized: bytes | None  # None if the record is faulty or has no caption left.
    photo_hash: bytes
    captions: list[tuple[str, Tagged]]
    faults: list[str]
    left_out: list[str]


@dataclasses.dataclass
class _Tally:
    """What has been seen so far."""

    faults: list[str]
    left_out: collections.Counter[str]
    counts: dict[str, dict[str, int]] = dataclasses.field(default_factory=dict)
    train_words: set[str] = dataclasses.field(default_factory=set)
    photos: dict[bytes, tuple[str, str]] = dataclasses.field(default_factory=dict)  # The split and name, by hash.
    digest: Any = dataclasses.field(default_factory=hashlib.sha256)
    test_digest: Any = dataclasses.field(default_factory=hashlib.sha256)  # Apart, as no training depends on it.


def prepare(source: Source, out: epath.Path, size: int, skip_faulty: bool = False) -> dict[str, Any]:
    """Stores each photo with a short side of at most `size`. Returns the report."""
    tally = _Tally(list(source.faults), +source.left_out)
    with folders.creating(out) as draft:
        for split in (*SPLITS, TEST) if source.splits.get(TEST) else SPLITS:  # Each is checked against those before.
            with contextlib.closing(schema.open_writer(draft, split)) as writer:
                for serialized in _examples(source, split, size, tally):
                    writer.write(serialized)
        _require_usable(tally, skip_faulty)
        report = {
            "source": source.name,
            "form": source.form,
            "splits": tally.counts,
            "vocabulary": len(tally.train_words),
            "left_out": tally.left_out,
            "skipped": len(tally.faults),
            "faults": tally.faults,
        }
        schema.write_tfds_metadata(draft, {split: n["images"] for split, n in tally.counts.items() if n["images"]})
        folders.write_text_tools(draft, source.tagger, Vocabulary(sorted(tally.train_words)))
        folders.write_json(draft / schema.REPORT, report, indent=2)
        hashes = {"fingerprint": tally.digest.hexdigest(), "test_fingerprint": tally.test_digest.hexdigest()}
        folders.write_metadata(draft, folders.Kind.DATA, **hashes, classes=source.classes)
    return report


def write_and_report(source: Source, out: epath.Path, size: int, skip_faulty: bool) -> dict[str, Any]:
    report = prepare(source, out, size, skip_faulty)
    print(f"{summary(report)}\nWrote {out}.")
    return report


def summary(report: dict[str, Any]) -> str:
    lines = [f"found: {report['form']}"]
    lines += [f"{split}: {n['images']:,} photos, {n['captions']:,} captions" for split, n in report["splits"].items()]
    lines += [f"left out: {count:,} {reason}" for reason, count in report["left_out"].items()]
    if report["skipped"]:
        lines.append(f"skipped: {report['skipped']:,} faulty records, listed in {schema.REPORT}")
    return "\n".join(lines)


def _examples(source: Source, split: str, size: int, tally: _Tally) -> Iterator[bytes]:
    records = source.splits[split]
    encode = functools.partial(_encode, source=source, size=size, split=split, known=tally.train_words)
    counts = tally.counts[split] = {"images": 0, "captions": 0}
    results = tqdm(_in_parallel(encode, records), split, len(records), unit=" photos", disable=None)
    for record, result in zip(records, results, strict=True):
        tally.faults += result.faults
        tally.left_out.update(result.left_out)
        if result.serialized is None:
            continue
        other, twin = tally.photos.setdefault(result.photo_hash, (split, record.name))
        if other != split:
            if source.official:
                tally.left_out[f"{split} photos that {other} has too"] += 1
            else:
                tally.faults.append(
                    f"{record.name} is in both {other} and {split}: {twin} is the same photo. Remove one."
                )
            continue
        if split == "train":
            tally.train_words.update(*(tagged.tokens for _, tagged in result.captions))
        counts["images"] += 1
        counts["captions"] += len(result.captions)
        (tally.test_digest if split == TEST else tally.digest).update(result.serialized)
        yield result.serialized


def _require_usable(tally: _Tally, skip_faulty: bool) -> None:
    if tally.faults and not skip_faulty:
        summary = f"Nothing was written. Fix the faults above ({len(tally.faults):,}), or add --skip-faulty."
        raise UserError("\n".join([*tally.faults, summary]))
    for split in SPLITS:
        if not tally.counts[split]["images"]:
            reasons = "".join(f" Left out: {count:,} {reason}." for reason, count in tally.left_out.items())
            summary = f"Nothing was written, as no usable photo is left for {split}.{reasons}"
            raise UserError("\n".join([*tally.faults, summary]))


def _encode(record: Record, source: Source, size: int, split: str, known: Container[str]) -> _Encoded:
    """`known` is the training vocabulary."""
    captions, faults, left_out = [], [], []
    for typed in record.captions:
        text = typed.encode(errors="replace").decode()  # JSON can hold half of an emoji.
        try:
            tagged = source.tagger.tag(text)
        except UserError as error:
            faults.append(f"{record.name}: {error}")
            continue
        kept = [token for token, keep in zip(*tagged, strict=True) if keep]
        if not kept and source.official:
            left_out.append("captions with no usable word")
        elif not kept:
            faults.append(
                f"{record.name}: the caption {text!r} has no usable word (noun, verb, adjective or preposition)."
            )
        elif split != "train" and not any(token in known for token in kept):
            left_out.append(f"{split} captions with no word from train")
        else:
            captions.append((text, tagged))
    try:
        pair = record.load()
    except LeftOut as reason:
        return _Encoded(None, b"", [], faults, [*left_out, str(reason)])
    except UserError as error:
        return _Encoded(None, b"", [], [*faults, str(error)], left_out)
    if not captions:
        return _Encoded(None, b"", [], faults, [*left_out, "photos with no caption left"])
    photo, segmentation = _scale_down(pair, size)
    image, ids = _compress(photo, source.lossless), _compress(segmentation, lossless=True)
    name = os.path.basename(record.name).encode(errors="replace").decode()  # A file's name need not be UTF-8.
    example = schema.Example(name, photo.height, photo.width, image, ids, captions)
    return _Encoded(example.serialize(), hashlib.sha256(image).digest(), captions, faults, [*left_out, *pair.left_out])


def _scale_down(pair: Pair, short_side: int) -> tuple[Image.Image, Image.Image]:
    scale = min(short_side / min(pair.photo.size), 1)
    size = round(pair.photo.width * scale), round(pair.photo.height * scale)
    return (
        pair.photo.resize(size, Image.Resampling.BILINEAR, reducing_gap=3),
        pair.segmentation.resize(size, Image.Resampling.NEAREST),
    )


def _compress(image: Image.Image, lossless: bool) -> bytes:
    image.info = {}  # No comment, colour profile or transparency of the original carries over.
    buffer = io.BytesIO()
    if lossless:
        image.save(buffer, "PNG", compress_level=1)
    else:
        image.save(buffer, "JPEG", quality=_JPEG_QUALITY)
    return buffer.getvalue()


def _in_parallel[Result](function: Callable[..., Result], records: Iterable[Record]) -> Iterator[Result]:
    """Maps in order. Unlike Executor.map, it keeps only a few results waiting."""
    workers = min(os.cpu_count() or 1, _MAX_WORKERS) + 1
    waiting: collections.deque[Future[Result]] = collections.deque()
    with ThreadPoolExecutor(workers) as pool:
        for record in records:
            waiting.append(pool.submit(function, record))
            if len(waiting) > 4 * workers:
                yield waiting.popleft().result()
        for future in waiting:
            yield future.result()
