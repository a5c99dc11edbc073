"""Results as lines for the terminal, and as the tables and the chart of docs/performance.md."""

import os
import platform
import re
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any

from .libraries import LIBRARIES
from .workloads import GROUPS

Row = dict[str, dict[str, Any]]  # One workload's results, by library.
PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"
SCORE_SLACK = 0.01  # Equally good trees differ by about this much on held-out rows.


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 0.1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}" if seconds * scale < 999 else f"{seconds * scale:.0f} {unit}"


def times(ratio: float) -> str:
    return f"{ratio:.0f}x" if ratio >= 10 else f"{ratio:.1f}x" if ratio >= 1 else f"{ratio:.2f}x"


def score(result: dict[str, Any]) -> str:
    return "" if result.get("score") is None else f"{result['score']:.3f}"


def megabytes(result: dict[str, Any]) -> str:
    return "" if result.get("memory") is None else f"{result['memory'] / 1e6:.0f}"


def describe(result: dict[str, Any]) -> str:
    if "seconds" not in result:
        return ": ".join(*result.items())
    memory = megabytes(result) and f"{megabytes(result)} MB"
    return f"{duration(result['seconds']):>10}{score(result):>8}{memory:>10}"


def finished(row: Row) -> Row:
    return {library: result for library, result in row.items() if "seconds" in result}


def fastest_peer(row: Row) -> str | None:
    peers = [library for library in finished(row) if not library.startswith("nearwood")]
    return min(peers, key=lambda library: row[library]["seconds"], default=None)


def lead(row: Row, library: str) -> float:
    return row[library]["seconds"] / row["nearwood"]["seconds"]


def weaknesses(row: Row) -> list[str]:
    """Where we fail, are slower, are not twice as fast at a job that takes time, or score lower."""
    if "failed" in row.get("nearwood", {}):
        return ["nearwood failed"]
    row, peer = finished(row), fastest_peer(row)
    if "nearwood" not in row or not peer:
        return []
    found, title = [], LIBRARIES[peer].title
    if lead(row, peer) < 1:
        found.append(f"**slower** than {title}: {times(lead(row, peer))} its speed")
    elif lead(row, peer) < 2 and row[peer]["seconds"] > 0.1:
        found.append(f"only {times(lead(row, peer))} the speed of {title}")
    ours, check = row["nearwood"], "sklearn" if "sklearn" in row else peer
    if score(ours) and score(row[check]) and ours["score"] < row[check]["score"] - SCORE_SLACK:
        found.append(f"scores {score(ours)} against {score(row[check])} for {LIBRARIES[check].title}")
    return found


def comparison(row: Row) -> str:
    row = finished(row)
    peers = [library for library in dict.fromkeys(["sklearn", fastest_peer(row)]) if library in row]
    leads = [f"{times(lead(row, library))} {library}" for library in peers if "nearwood" in row]
    return "; ".join([*leads, *weaknesses(row)])


def markdown(lines: list[dict[str, str]]) -> str:
    """A table without its empty columns."""
    if not lines:
        return "Not measured."
    columns = [column for column in lines[0] if any(line[column] for line in lines)]
    cells = [columns, ["---"] * len(columns), *([line[column] for column in columns] for line in lines)]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def table_line(name: str, about: str, row: Row) -> dict[str, str]:
    def time_of(library: str | None) -> str:
        return duration(row[library]["seconds"]) if library in row else ""

    def against(library: str | None) -> str:
        return time_of(library) and f"{time_of(library)} (**{times(lead(row, library))}**)"

    other = fastest_peer({library: row[library] for library in row if library != "sklearn"})
    shown = [row[library] for library in ("nearwood", "sklearn", other) if library in row]
    return {
        "Workload": f"`{name}`: {about}",
        "nearwood": time_of("nearwood"),
        "One thread": time_of("nearwood-1"),
        "`brute`": time_of("nearwood-brute"),
        "`kd_tree`": time_of("nearwood-kd"),
        "scikit-learn": against("sklearn"),
        "Fastest other": f"{LIBRARIES[other].title}: {against(other)}" if other else "",
        "Scores": " / ".join(filter(None, map(score, shown))),
        "Memory, MB": " / ".join(filter(None, map(megabytes, shown))),
    }


def machine(results: dict[str, Row], threads: int) -> str:
    from cpuinfo import get_cpu_info

    cpu = get_cpu_info()
    vectors = [
        flag for flag in ("avx2", "avx_vnni", "avx512f", "avx512_vnni", "asimd") if flag in cpu["flags"]
    ]
    modules = {LIBRARIES[library].module for row in results.values() for library in finished(row)}
    homes = packages_distributions()
    packages = sorted(
        {homes[name][0] for name in modules - {"nearwood"} | {"numba", "numpy"} if name in homes}
    )
    return (
        f"{cpu['brand_raw']} ({', '.join(vectors)}), {os.cpu_count()} cores, {threads} threads, "
        f"{platform.system()}, Python {platform.python_version()}; "
        f"{', '.join(f'{name} {version(name)}' for name in packages)}."
    )


def draw(rows: dict[str, Row], file: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((9, 1 + 0.36 * len(rows)), layout="constrained")
    panels = {
        "scikit-learn": lambda row: "sklearn",
        "the fastest peer, exact or not": fastest_peer,
    }
    for axes, (title, peer) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        leads = [lead(row, peer(row)) for row in rows.values()]
        bars = axes.barh(list(rows), leads, color=["#2e7d5b" if ratio >= 1 else "#c0392b" for ratio in leads])
        axes.bar_label(bars, [times(ratio) for ratio in leads], padding=3)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_title(f"Speed against {title}", fontsize=10, loc="left")
        axes.set(xticks=[], xlim=(0, max(leads) * 1.15), ylim=(len(rows) - 0.4, -0.6))
        axes.tick_params(left=False)
        axes.spines[:].set_visible(False)
    figure.savefig(file, dpi=110)


def fill(parts: dict[str, str]) -> None:
    """Rewrite what stands between `<!-- NAME -->` and `<!-- end -->` on the page, for each of these names."""
    marked = re.compile(r"<!-- ([\w-]+) -->\n(.*?)<!-- end -->", re.DOTALL)
    text = marked.sub(
        lambda at: f"<!-- {at[1]} -->\n{parts[at[1]]}\n<!-- end -->" if at[1] in parts else at[0],
        PAGE.read_text("utf-8"),
    )
    PAGE.write_text(text, "utf-8")


def publish(results: dict[str, Row], threads: int) -> None:
    ours = {name: finished(row) for name, row in results.items() if "nearwood" in finished(row)}
    parts = {
        group: markdown([table_line(job.name, job.about, ours[job.name]) for job in jobs if job.name in ours])
        for group, jobs in GROUPS.items()
    }
    weak = [f"- `{name}`: {'; '.join(found)}." for name, row in results.items() if (found := weaknesses(row))]
    fill(parts | {"machine": machine(results, threads), "losses": "\n".join(weak) or "None."})
    if charted := {
        job.name: ours[job.name] for job in GROUPS["headline"] if "sklearn" in ours.get(job.name, ())
    }:
        draw(charted, PAGE.parent / "images" / "performance.png")
