"""Plots a run's losses against the step."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import UInt8
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

_PLOTS_ACROSS = 4
_PLOT_INCHES = (3.4, 2.6)


def plot(rows: Sequence[Mapping[str, float]]) -> UInt8[np.ndarray, "H W 3"]:
    """One plot for each loss of each player, with a curve for each of its parts. Rows are those of losses.csv."""
    plots: dict[str, list[str]] = {}
    for name in dict.fromkeys(name for row in rows for name in row if name != "step"):
        plots.setdefault("/".join(name.split("/")[:2]), []).append(name)
    down = math.ceil(len(plots) / _PLOTS_ACROSS)
    figure = Figure((_PLOT_INCHES[0] * _PLOTS_ACROSS, _PLOT_INCHES[1] * down))
    margin = 0.15 / down
    figure.subplots_adjust(left=0.05, right=0.99, bottom=margin, top=1 - margin, wspace=0.28, hspace=0.45)
    for number, title in enumerate(sorted(plots, key=_totals_first), start=1):
        axes = figure.add_subplot(down, _PLOTS_ACROSS, number)
        axes.set_title(title, y=1, parse_math=False)
        axes.locator_params(nbins=4)
        for name in plots[title]:
            steps, values = [row["step"] for row in rows], [row.get(name, math.nan) for row in rows]
            axes.plot(steps, values, marker="." if len(rows) < 30 else "", label=name.removeprefix(f"{title}/"))
        if plots[title] != [title]:
            axes.legend(loc="upper right", fontsize="small")
    return pixels_of(figure)


def pixels_of(figure: Figure) -> UInt8[np.ndarray, "H W 3"]:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def _totals_first(title: str) -> tuple[bool, str]:
    return not title.endswith("/total"), title
