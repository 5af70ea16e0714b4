"""Draws what an evaluation costs against the size of its workload, for docs/performance.md."""

from pathlib import Path

import changes
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

SIZES = (100, 300, 1000, 3000, 10_000)
PICTURE = Path(__file__).parents[2] / "docs" / "evaluation-cost.svg"


def measure():
    """For each line of the plot, the seconds at each size."""
    settled = [changes.costs(pods) for pods in SIZES]
    lines = {"every pod is read": [changes.costs(pods, keeps_slots=False, samples=3)["is deleted"] for pods in SIZES]}
    return lines | {f"a pod {change}": [costs[change] for costs in settled] for change in reversed(settled[0])}


def draw(lines):
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()
    for (label, seconds), marker in zip(lines.items(), "xs^o", strict=True):
        axes.loglog(SIZES, [1000 * each for each in seconds], marker=marker, label=label)
    axes.set(xlabel="Pods in the workload", ylabel="CPU time of one evaluation (ms)")
    axes.set_xticks(SIZES, [f"{size:,}" for size in SIZES])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "stowage"}):
        figure.savefig(PICTURE, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))


if __name__ == "__main__":
    draw(measure())
