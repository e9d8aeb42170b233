"""`ttig compare`: the scores of several runs, side by side and only under one protocol."""

import dataclasses
import json
import math
from collections.abc import Sequence

import numpy as np
from etils import epath
from jaxtyping import UInt8
from matplotlib.figure import Figure

from ttig.errors import UserError
from ttig.evaluation.scores import Column
from ttig.reports import tables
from ttig.reports.curves import pixels_of
from ttig.storage import files, folders, results
from ttig.storage.results import Line

Curve = list[Line]  # One run's results, by step.

_PLOTS_ACROSS = 4


@dataclasses.dataclass(frozen=True)
class Comparison:
    protocol: Line
    experiments: dict[str, list[Curve]]  # Runs that differ only in their seed are one experiment.

    @classmethod
    def read(cls, workdirs: Sequence[epath.Path]) -> "Comparison":
        workdirs = list(dict.fromkeys(map(files.absolute, workdirs)))
        configs = [folders.read_metadata(workdir, folders.Kind.RUN)["config"] for workdir in workdirs]
        lines = {workdir: results.read(workdir) for workdir in workdirs}
        protocol = _shared_protocol(lines)
        labels: dict[str, str] = {}
        experiments: dict[str, list[Curve]] = {}
        for workdir, config in zip(workdirs, configs, strict=True):
            for pos_filter in (False, True):
                steps = {
                    line["step"]: line
                    for line in lines[workdir]
                    if line["protocol"] == protocol and line["pos_filter"] == pos_filter
                }
                if not steps:
                    continue
                is_as_trained = pos_filter == config["text"]["pos_filter"]
                name = config["name"] if is_as_trained else f"{config['name']}, filtered captions"
                identity = json.dumps([config | {"seed": 0}, pos_filter, max(steps)], sort_keys=True)
                label = labels.setdefault(identity, f"{name} ({workdir})" if name in experiments else name)
                experiments.setdefault(label, []).append([steps[step] for step in sorted(steps)])
        return cls(protocol, experiments)

    def table(self) -> str:
        """Each run's last scored step. With several seeds, ± is their standard deviation."""
        rows = []
        for label, curves in self.experiments.items():
            cells = [tables.cell(column, *_over_seeds(curves, name)) for name, column in self._columns.items()]
            rows.append([tables.escaped(label), str(len(curves)), f"{curves[0][-1]['step']:,}", *cells])
        rows.append(
            [
                "real photos",
                "",
                "",
                *(tables.cell(column, self._real.get(name)) for name, column in self._columns.items()),
            ]
        )
        headings = ["", "runs", "step", *(column.heading for column in self._columns.values())]
        return f"{tables.markdown(headings, rows)}\n{tables.describe(self.protocol)}"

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

    @property
    def _columns(self) -> dict[str, Column]:
        """Those that some run has."""
        last = [curve[-1] for curves in self.experiments.values() for curve in curves]
        return {
            name: column
            for name, column in tables.columns_of(last).items()
            if any(line["scores"].get(name) is not None for line in last)
        }


def _shared_protocol(lines: dict[epath.Path, list[Line]]) -> Line:
    """Of those that every run was scored under, the first run's latest."""
    protocols = {workdir: [line["protocol"] for line in reversed(each)] for workdir, each in lines.items()}
    for workdir, each in protocols.items():
        if not each:
            raise UserError(f"{workdir} has no scores. Run `ttig evaluate` on it.")
    first, own = next(iter(protocols.items()))
    for protocol in own:
        if all(protocol in each for each in protocols.values()):
            return protocol
    odd, theirs = next((workdir, each[0]) for workdir, each in protocols.items() if own[0] not in each)
    differences = [
        f"{key} is {own[0].get(key)!r} and {theirs[key]!r}" for key in theirs if own[0].get(key) != theirs[key]
    ]
    raise UserError(
        f"The scores of {first} and {odd} do not compare: {'; '.join(differences)}. "
        "Run `ttig evaluate` on each with the same --judge and other options."
    )


def _over_seeds(curves: Sequence[Curve], name: str) -> tuple[float | None, float | None]:
    values = [curve[-1]["scores"][name] for curve in curves if curve[-1]["scores"].get(name) is not None]
    return float(np.mean(values)) if values else None, float(np.std(values, ddof=1)) if len(values) > 1 else None
