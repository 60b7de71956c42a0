"""The learning curve, as a picture."""

import io
from collections.abc import Mapping, Sequence

CURVE, REPORT = "learning-curve.png", "report.html"


def draw_curves(curves: Mapping[str, Sequence[Sequence[float]]]) -> bytes:
    """A PNG of each attribute's points: its trusted labels, and the share of all labels expected to be right."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4))
    axes = figure.subplots(gridspec_kw={"bottom": 0.13, "top": 0.86, "right": 0.96})
    for name, points in curves.items():
        axes.plot([point[0] for point in points], [100 * point[1] for point in points], ".-", label=name)
    axes.set(xlabel="Answers and imported labels", ylabel="Labels expected to be right, %", ylim=(0, 102))
    axes.set_title("The model's own estimate, calibrated on actively chosen answers.\nIt is no audit.", fontsize=10)
    axes.set_xlim(left=0)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(picture := io.BytesIO(), format="png", dpi=110)
    return picture.getvalue()
