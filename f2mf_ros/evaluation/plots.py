"""The report's plots, as SVG."""

import io
from collections.abc import Callable
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Horizons = list[dict[str, Any]]


def _svg(draw: Callable[[Axes], None], x_label: str, y_label: str) -> bytes:
    figure, file = Figure((4.8, 3.3), layout="constrained"), io.BytesIO()
    axes = figure.subplots()
    draw(axes)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False, fontsize="small")
    with rc_context({"svg.hashsalt": "f2mf"}):  # so that equal scores give an equal file
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return file.getvalue()


def against_horizon(horizons: Horizons, group: str, human: bool) -> bytes:
    def draw(axes: Axes) -> None:
        ordered = sorted(horizons, key=lambda horizon: horizon["seconds"])
        for name in ordered[0]["methods"]:
            scores = [horizon["methods"][name][group] for horizon in ordered]
            axes.plot([horizon["seconds"] for horizon in ordered], scores, "o-", label=name)
        axes.set_xlim(left=0)

    measure = "mIoU" if human else "self-consistency"
    return _svg(draw, "seconds ahead", f"{measure}, {'all classes' if group == 'all' else 'moving objects'}")


def _curves(axes: Axes, horizons: Horizons, key: str) -> None:
    """A dot's area shows its share of the pixels. A bin with next to none is noise."""
    for horizon in horizons:
        points = [point for point in horizon[key] if point["share"] > 1e-4]
        values, right, shares = ([point[name] for point in points] for name in ("value", "right", "share"))
        (line,) = axes.plot(values, right, label=f"{horizon['seconds']:g} s")
        axes.scatter(values, right, [4 + 200 * share for share in shares], color=line.get_color(), clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1))


def _share_label(human: bool) -> str:
    return "share of pixels that were right" if human else "share that matched its own later map"


def calibration(horizons: Horizons, human: bool) -> bytes:
    def draw(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], ":", color="grey", label="equal to the confidence")
        _curves(axes, horizons, "by_confidence")

    return _svg(draw, "confidence", _share_label(human))


def by_f2m_weight(horizons: Horizons, human: bool) -> bytes:
    return _svg(lambda axes: _curves(axes, horizons, "by_f2m_weight"), "F2M weight", _share_label(human))
