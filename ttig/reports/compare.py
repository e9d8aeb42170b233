"""`ttig compare`: the scores of several runs, side by side and only under one protocol."""

import dataclasses
import functools
import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from etils import epath
from jaxtyping import UInt8
from matplotlib.figure import Figure

from ttig.errors import UserError
from ttig.evaluation.scores import Column
from ttig.metrics import estimates
from ttig.metrics.estimates import Estimate
from ttig.reports import tables
from ttig.reports.curves import pixels_of
from ttig.storage import files, folders, history, results, runs
from ttig.storage.results import Line

Curve = list[Line]  # One run's results, by step.

_PLOTS_ACROSS = 4
_LEGEND = (
    "± is the standard error, of the samples or of the seeds, whichever is larger. "
    "≈ marks a difference from the first row that is within twice the errors."
)


@dataclasses.dataclass(frozen=True)
class Comparison:
    protocol: Line
    experiments: dict[str, list[Curve]]  # Runs that differ only in their seed are one experiment.

    @classmethod
    def read(cls, workdirs: Sequence[epath.Path], split: str = "val") -> "Comparison":
        workdirs = list(dict.fromkeys(map(files.absolute, workdirs)))
        metadata = {workdir: folders.read_metadata(workdir, folders.Kind.RUN) for workdir in workdirs}
        lines = {
            workdir: [line for line in results.read(workdir) if results.split_of(line["protocol"]) == split]
            for workdir in workdirs
        }
        protocol = _shared_protocol(lines, split)
        labels: dict[tuple[str, int], str] = {}
        earlier: Counter[tuple[str, int]] = Counter()
        experiments: dict[str, list[Curve]] = {}
        for workdir, pos_filter in itertools.product(workdirs, (False, True)):
            if not (curve := _curve(lines[workdir], protocol, pos_filter)):
                continue
            config = metadata[workdir]["config"]
            is_as_trained = pos_filter == config["text"]["pos_filter"]
            name = config["name"] if is_as_trained else f"{config['name']}, filtered captions"
            identity = results.key(_all_but_the_seed(workdir, metadata[workdir], curve[-1]))
            repeat = earlier[identity, config["seed"]]  # A second run of one seed is not another seed.
            earlier[identity, config["seed"]] += 1
            label = labels.setdefault((identity, repeat), f"{name} ({workdir})" if name in experiments else name)
            experiments.setdefault(label, []).append(curve)
        return cls(protocol, experiments)

    def table(self) -> str:
        """Each run's last scored step."""
        first, *_ = self.experiments.values()
        rows = []
        for label, curves in self.experiments.items():
            rival = None if curves is first else first
            cells = [_cell(curves, rival, name, column) for name, column in self._columns.items()]
            rows.append([tables.escaped(label), str(len(curves)), f"{curves[0][-1]['step']:,}", *cells])
        real = [tables.cell(c, self._real.get(name), c.error(self._real, name)) for name, c in self._columns.items()]
        headings = ["", "runs", "step", *(column.heading for column in self._columns.values())]
        last_lines = [curve[-1] for curves in self.experiments.values() for curve in curves]
        caveats = dict.fromkeys(note for line in last_lines for note in tables.caveats(line))
        table = tables.markdown(headings, [*rows, ["real photos", "", "", *real]])
        return "\n".join([table, "", tables.describe(self.protocol), _LEGEND, *caveats])

    def plot(self) -> UInt8[np.ndarray, "H W 3"]:
        """Each score against the step, with the real photos' as a dashed line."""
        rows = math.ceil(len(self._columns) / _PLOTS_ACROSS)
        figure = Figure((13, 0.8 + 2.8 * rows), layout="constrained")
        for number, (name, column) in enumerate(self._columns.items(), start=1):
            axes, handles = figure.add_subplot(rows, _PLOTS_ACROSS, number), {}
            axes.set(title=column.heading, xlabel="step")
            for colour, (label, curves) in enumerate(self.experiments.items()):
                for curve in curves:
                    values = np.array([line["scores"].get(name) for line in curve], float) * column.scale
                    (handles[label],) = axes.plot([line["step"] for line in curve], values, ".-", color=f"C{colour}")
            if self._real.get(name) is not None:
                axes.axhline(self._real[name] * column.scale, color="grey", linestyle="--")
        labels = [label.replace("$", r"\$") for label in handles]
        figure.legend(list(handles.values()), labels, loc="outside lower center", ncols=4)
        return pixels_of(figure)

    @property
    def _real(self) -> Line:
        first_run, *_ = next(iter(self.experiments.values()))
        return first_run[-1]["real"]

    @functools.cached_property
    def _columns(self) -> dict[str, Column]:
        """Those that some run has."""
        last = [curve[-1] for curves in self.experiments.values() for curve in curves]
        return {
            name: column
            for name, column in tables.columns_of(last).items()
            if any(line["scores"].get(name) is not None for line in last)
        }


def _shared_protocol(lines: dict[epath.Path, list[Line]], split: str) -> Line:
    """Of those that every run was scored under, the first run's latest."""
    protocols = {workdir: [line["protocol"] for line in reversed(each)] for workdir, each in lines.items()}
    for workdir, each in protocols.items():
        if not each:
            raise UserError(f"{workdir} has no scores of {split}. Run `ttig evaluate --split {split}` on it.")
    first, own = next(iter(protocols.items()))
    for protocol in own:
        if all(protocol in each for each in protocols.values()):
            return protocol
    odd, theirs = next((workdir, each[0]) for workdir, each in protocols.items() if own[0] not in each)
    differences = [
        f"{key} is {own[0].get(key)!r} and {theirs.get(key)!r}"
        for key in own[0] | theirs
        if own[0].get(key) != theirs.get(key)
    ]
    raise UserError(
        f"The scores of {first} and {odd} do not compare: {'; '.join(differences)}. "
        "Run `ttig evaluate` on each with the same --samples, --features, --judge and other options."
    )


def _curve(lines: Sequence[Line], protocol: Line, pos_filter: bool) -> Curve:
    """Of two lines for one step, the later."""
    steps = {line["step"]: line for line in lines if (line["protocol"], line["pos_filter"]) == (protocol, pos_filter)}
    return [steps[step] for step in sorted(steps)]


def _all_but_the_seed(workdir: epath.Path, metadata: history.Metadata, last: Line) -> dict[str, Any]:
    """Whatever else shaped the weights that this line scores."""
    encoders = folders.read_metadata(workdir / runs.ENCODERS_FOLDER, folders.Kind.ENCODERS)
    changes = [period["until"] for period in metadata.get("earlier", []) if period["until"] < last["step"]]
    return {
        "settings": {step: _without_seed(history.settings_at(metadata, step)) for step in [*changes, last["step"]]},
        "pos_filter": last["pos_filter"],
        "data": metadata["fingerprints"]["data"],
        "parent": metadata.get("parent_weights") or metadata["fingerprints"]["init-from"],
        "encoders": [encoders["config"]["pretrain"], encoders["ancestors"], encoders.get("towers", {})],
    }


def _without_seed(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Also without the paths of the frozen networks, and how it is to be scored, which the protocol has."""
    return {key: value for key, value in settings.items() if key not in ("seed", "pretrained", "evaluate")}


def _cell(curves: Sequence[Curve], rival: Sequence[Curve] | None, name: str, column: Column) -> str:
    own, theirs = _over_seeds(curves, name, column), _over_seeds(rival or [], name, column)
    if own.value is None or own.error is None or theirs.value is None or theirs.error is None:
        return tables.cell(column, *own)
    is_alike = tables.is_within_error(own.value - theirs.value, own.error, theirs.error)
    return f"{tables.cell(column, *own)} ≈" if is_alike else tables.cell(column, *own)


def _over_seeds(curves: Sequence[Curve], name: str, column: Column) -> Estimate:
    """Seeds share their photos and captions, so more of them do not shrink the error of the samples."""
    scores = [curve[-1]["scores"] for curve in curves if curve[-1]["scores"].get(name) is not None]
    value, between_seeds = estimates.mean([each[name] for each in scores])
    of_samples = [error for each in scores if (error := column.error(each, name)) is not None]
    errors = [estimates.mean(of_samples).value, between_seeds]
    return Estimate(value, max((error for error in errors if error is not None), default=None))
