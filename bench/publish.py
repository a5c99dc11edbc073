"""Write the results into the README, docs/performance.md and docs/benchmarks.md, and draw the chart."""

import os
import platform
from fnmatch import fnmatch
from importlib.metadata import packages_distributions, version
from pathlib import Path

from . import report
from .libraries import LIBRARIES
from .report import Row, fastest_peer, finished, lead, times
from .workloads import GROUPS, WORKLOADS

CHART = report.ROOT / "docs" / "images" / "performance.png"

# The workloads of the chart and of the headline table, as a reader would name them.
HEADLINE = {
    "Tree": {
        "dense": "500,000 x 28",
        "dense-depth8": "500,000 x 28, depth 8",
        "friedman": "400,000 x 20, regression",
        "covertype": "Covertype, 464,809 x 54",
        "flights": "flights, 261,876 x 11",
        "frame-adult": "adult, 39,073 rows with text",
        "predict-covertype": "predicting 581,012 rows",
    },
    "Forest": {
        "forest-dense": "200,000 x 28",
        "forest-friedman": "100,000 x 20, regression",
        "forest-covertype": "Covertype, 464,809 x 54",
        "forest-flights": "flights, 261,876 x 11",
        "forest-adult-frame": "adult, 39,073 rows with text",
        "forest-predict-covertype": "predicting 581,012 rows",
    },
    "Neighbours": {
        "normal-128": "200,000 x 128",
        "uniform-3": "1,000,000 x 3",
        "uniform-8": "1,000,000 x 8",
        "fashion": "Fashion-MNIST, 60,000 x 784",
        "knn-covertype": "Covertype, 576,012 x 54",
    },
}
IN_README = {"dense", "covertype", "forest-dense", "forest-covertype", "fashion", "uniform-3"}
COLOURS = {"Tree": "#2e7d5b", "Forest": "#9a6a2f", "Neighbours": "#2f6a9a"}

# What is known about workloads with little or no lead. It is printed only while they are among the losses.
WHY_SLOW = {
    "knn-few-queries": "`fit` copies the rows, so that editing `X` cannot change the model, "
    "and ten queries do not repay that",
    "knn-columns-5000": "8-bit integers are too coarse here, and 16-bit ones do half as much per instruction",
    "equidistant": "Nearly all rows are equally far from the query, so few can be ruled out",
    "normal-128-sse4": "Without integer dot products, brute force subtracts and multiplies for each cell, "
    "where a matrix product only multiplies",
    "wide-*": "A single tree ranks every column first, though it reads few of their cells",
    "sparse-sqrt": "A single tree ranks every column first, though it reads few of their cells",
    "*save-load": "`save` compacts the model and flushes to disk, and `load` checks every index. "
    "A pickle does none of that",
    "forest-extra-classes": "The trees have more nodes than rows, and each node costs more with many classes",
    "where-*-1": "A single query is bound by memory bandwidth",
}
WHY_LOWER_SCORE = {
    "*-150": "The score comes from only 37 rows",
    "wide-*": "Columns are drawn at random. Over 30 seeds the scores agree within 0.003",
    "extra-tree": "Splits are drawn at random. Over 30 seeds the scores agree within 0.003",
}


def require_markers() -> None:
    if absent := sorted(set(GROUPS) - report.markers()):
        raise SystemExit(
            f"docs/benchmarks.md has no place for the table of: {', '.join(absent)}. "
            f"Add the two lines `<!-- {absent[0]} -->` and `<!-- end -->` where it belongs."
        )


def machine(rows: dict[str, Row], threads: int) -> str:
    from cpuinfo import get_cpu_info

    cpu = get_cpu_info()
    vectors = [
        flag for flag in ("avx2", "avx_vnni", "avx512f", "avx512_vnni", "asimd") if flag in cpu["flags"]
    ]
    modules = {LIBRARIES[library].module for row in rows.values() for library in row}
    homes = packages_distributions()
    packages = sorted(
        {homes[name][0] for name in modules - {"nearwood"} | {"numba", "numpy"} if name in homes}
    )
    return (
        f"{cpu['brand_raw']} ({', '.join(vectors)}), {os.cpu_count()} cores, {threads} threads, "
        f"{platform.system()}, Python {platform.python_version()}; "
        f"{', '.join(f'{name} {version(name)}' for name in packages)}."
    )


def summary(rows: dict[str, Row]) -> str:
    """The times alone, of those headline workloads that are among these rows."""
    lines = []
    for family, jobs in HEADLINE.items():
        for name in filter(rows.get, jobs):
            line = report.table_line(name, "", rows[name])
            timings = {column: line[column] for column in ("nearwood", "scikit-learn", "Fastest other")}
            lines.append({"Job": f"{family}: {jobs[name]}"} | timings)
    return report.markdown(lines)


def losses(results: dict[str, Row]) -> str:
    lines = []
    for name in filter(results.get, WORKLOADS):
        for find, causes in (report.lost_time, WHY_SLOW), (report.lost_score, WHY_LOWER_SCORE):
            if loss := find(results[name]):
                cause = next((text for pattern, text in causes.items() if fnmatch(name, pattern)), "")
                lines.append({"Workload": f"`{name}`: {WORKLOADS[name].about}", "Result": loss, "Why": cause})
    return report.markdown(lines) if lines else "None."


def draw(rows: dict[str, Row], file: Path) -> None:
    """A row of panels for each family of models. The left column is against scikit-learn."""
    from matplotlib.figure import Figure

    charted = {
        family: measured
        for family, jobs in HEADLINE.items()
        if (
            measured := {label: rows[name] for name, label in jobs.items() if "sklearn" in rows.get(name, ())}
        )
    }
    if not charted:
        return
    heights = [len(jobs) for jobs in charted.values()]
    figure = Figure((9.5, 0.8 + 0.3 * sum(heights)), layout="constrained")
    grid = figure.subplots(len(charted), 2, sharex="col", sharey="row", squeeze=False, height_ratios=heights)
    peers = {"scikit-learn": lambda row: "sklearn", "the fastest peer, exact or not": fastest_peer}
    for panels, (family, jobs) in zip(grid, charted.items(), strict=True):
        panels[0].set_ylabel(family, color=COLOURS[family], fontweight="bold", fontsize=11, labelpad=12)
        for axes, peer in zip(panels, peers.values(), strict=True):
            leads = [lead(row, peer(row)) for row in jobs.values()]
            bars = axes.barh(list(jobs), leads, color=COLOURS[family])
            axes.bar_label(bars, [times(ratio) for ratio in leads], padding=3)
            axes.axvline(1, color="black", linewidth=0.8)
            axes.set(xticks=[], xmargin=0.15, ylim=(len(jobs) - 0.4, -0.6))
            axes.tick_params(left=False)
            axes.spines[:].set_visible(False)
    for axes, title in zip(grid[0], peers, strict=True):
        axes.set_title(f"Speed against {title}", fontsize=11, loc="left")
    figure.align_ylabels()
    figure.savefig(file, dpi=110)


def publish(results: dict[str, Row], threads: int) -> None:
    rows = {name: row for name in WORKLOADS if "nearwood" in (row := finished(results.get(name, {})))}
    tables = {
        group: report.markdown(
            [report.table_line(job.name, job.about, rows[job.name]) for job in jobs if job.name in rows]
        )
        for group, jobs in GROUPS.items()
    }
    report.fill(
        tables
        | {
            "summary": summary(rows),
            "short-summary": summary({name: rows[name] for name in IN_README & rows.keys()}),
            "losses": losses(results),
            "machine": machine(rows, threads),
        }
    )
    draw(rows, CHART)
    if absent := [name for name in WORKLOADS if name not in rows]:
        print(f"Published without these, which have no figure: {' '.join(absent)}")
