"""`ttig sample --manifest`: a picture for each row. Every row is checked before anything is written."""

import dataclasses
import functools
import json
import math
import re
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from etils import epath
from tqdm.auto import tqdm

from ttig.data import manifest
from ttig.errors import UserError
from ttig.imaging import images, sheets
from ttig.imaging.masks import backgrounds
from ttig.sampling.arguments import checked_seed, checked_share
from ttig.sampling.model import Model
from ttig.storage import files

COLUMNS = manifest.Columns(required=("mask", "caption"), optional=("seed", "out"), numeric=("seed", "out"))
INDEX = "samples.jsonl"
MAX_SHEET_ROWS = 200

_BATCH_SIZE = 16
_PAIRS_ACROSS = 4
_FAULTS_SHOWN = 20


@dataclasses.dataclass(frozen=True)
class Options:
    seed: int = 0  # Of the rows that have none.
    background: str | None = None
    truncation: float = 1.0
    sheet: epath.Path | None = None
    overwrite: bool = False


class _Order(NamedTuple):
    where: str
    mask: epath.Path
    packed: bytes  # The fitted mask, compressed, so that memory does not grow by a picture for each row.
    caption: str
    seed: int
    out: str


def sample(model: Model, source: epath.Path, out: epath.Path, options: Options) -> int:
    """Returns how many pictures it wrote."""
    checked_seed(options.seed)
    checked_share("truncation", options.truncation)
    backgrounds.check(options.background)
    if options.sheet:
        images.require_format(options.sheet)
    orders = _read(model, source, options)
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. With --manifest, --out names a folder.")
    _require_free(orders, source, out, options)  # A refusal must leave no new folder behind.
    out.mkdir(parents=True, exist_ok=True)
    with files.alone_in(out):
        _require_free(orders, source, out, options)  # Another command may have finished just now.
        (out / INDEX).unlink(missing_ok=True)  # It would describe pictures that have been replaced.
        _paint(model, orders, out, options)
    return len(orders)


def _paint(model: Model, orders: Sequence[_Order], out: epath.Path, options: Options) -> None:
    cells: list[sheets.Cell] = []
    with tqdm(desc="sample", total=len(orders), unit=" images", disable=None) as bar:
        for start in range(0, len(orders), _BATCH_SIZE):
            batch = orders[start : start + _BATCH_SIZE]
            masks = [np.frombuffer(zlib.decompress(o.packed), np.uint8).reshape(model.size, model.size) for o in batch]
            captions, seeds = [order.caption for order in batch], [order.seed for order in batch]
            pictures = model.generate(masks, captions, seeds, truncation=options.truncation)
            for order, mask, picture in zip(batch, masks, pictures, strict=True):
                images.write(out / order.out, picture)
                if options.sheet and len(cells) < 2 * MAX_SHEET_ROWS:
                    cells += [sheets.Cell(mask, order.out), sheets.Cell(picture, order.caption)]
            bar.update(len(batch))
    files.write(out / INDEX, "".join(_index_line(model, order) for order in orders).encode())
    if options.sheet:
        across = 2 * min(_PAIRS_ACROSS, len(orders))
        rows = [cells[row * across : (row + 1) * across] for row in range(math.ceil(len(cells) / across))]
        images.write(options.sheet, sheets.draw(["mask", "result"] * (across // 2), rows))


def _read(model: Model, source: epath.Path, options: Options) -> list[_Order]:
    rows, faults = manifest.read(source, COLUMNS)
    pack = functools.cache(lambda path: zlib.compress(model.read_mask(path, options.background).tobytes(), 1))
    orders: dict[str, _Order] = {}
    for number, row in enumerate(tqdm(rows, "check", unit=" rows", delay=1, disable=None), start=1):
        try:
            order = _order(row, number, source.parent, pack, options.seed)
            model.words_of(order.caption)
            if (first := orders.setdefault(order.out.casefold(), order)) is not order:
                raise UserError(f"{order.out} is also the name in {first.where}.")
        except UserError as error:
            faults.append(f"{row.where}: {error}")
    if faults:
        raise UserError("\n".join([*faults[:_FAULTS_SHOWN], f"Nothing was written. Fix the faults ({len(faults):,})."]))
    if not orders:
        raise UserError(f"{source} has no rows below its header.")
    return list(orders.values())


def _order(
    row: manifest.Row, number: int, folder: epath.Path, pack: Callable[[epath.Path], bytes], seed: int
) -> _Order:
    mask, caption, written_seed, out = row.cells.values()
    if written_seed:  # A table with gaps in a column of whole numbers often gets saved with 7.0 for 7.
        whole = re.fullmatch(r"([0-9]{1,10})(\.0+)?", written_seed)
        seed = int(checked_seed(int(whole[1]) if whole else written_seed))
    if re.search(r"^\.|[/\\]", out) or not out.isprintable() or len(out.encode()) > 200:
        raise UserError(f"out is {out!r}. Write a short file name, without a folder or a leading dot.")
    out = out or f"{number:05d}"
    if not out.lower().endswith((".png", ".jpg", ".jpeg")):
        out += ".png"
    path = folder / manifest.tidy_path(mask)
    return _Order(row.where, path, pack(path), caption, seed, out)


def _require_free(orders: Sequence[_Order], source: epath.Path, out: epath.Path, options: Options) -> None:
    targets = [out / name for name in (*(order.out for order in orders), INDEX)]
    if options.sheet:
        if files.absolute(options.sheet) in {files.absolute(out) / target.name for target in targets}:
            raise UserError(f"--sheet {options.sheet} is also the name of a sample. Name another file.")
        targets.append(options.sheet)
    files.require_not_inputs(targets, {source, *(order.mask for order in orders)})
    if in_the_way := [target for target in targets if target.is_dir()]:
        raise UserError(f"{in_the_way[0]} is a folder, so it cannot be replaced. Move it, or name another.")
    if not options.overwrite and (taken := [target for target in targets if target.exists()]):
        raise UserError(
            f"{taken[0]} already exists ({len(taken):,} of the files do). Name another folder, or add --overwrite."
        )


def _index_line(model: Model, order: _Order) -> str:
    line = {"out": order.out, "mask": str(order.mask), "caption": order.caption, "seed": order.seed}
    return json.dumps(line | {"words": str(model.read_caption(order.caption))}) + "\n"
