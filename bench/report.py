"""Results as lines for the terminal, and as tables for the docs."""

import re
from pathlib import Path
from typing import Any

from .libraries import LIBRARIES

Row = dict[str, dict[str, Any]]  # One workload's results, by library.
ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", ROOT / "docs" / "performance.md", ROOT / "docs" / "benchmarks.md"]
MARKED = re.compile(r"<!-- ([\w-]+) -->\n.*?<!-- end -->", re.DOTALL)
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
    if "tries" not in result:
        return ": ".join(*result.items())
    memory = megabytes(result) and f"{megabytes(result)} MB"
    return f"{duration(min(result['tries'])):>10}{score(result):>8}{memory:>10}"


def finished(row: Row) -> Row:
    """The libraries that have a time, each with its best `seconds` of as many tries as all of them had."""
    row = {library: result for library, result in row.items() if "tries" in result}
    n_tries = min((len(result["tries"]) for result in row.values()), default=0)
    return {
        library: result | {"tries": result["tries"][:n_tries], "seconds": min(result["tries"][:n_tries])}
        for library, result in row.items()
    }


def fastest_peer(row: Row) -> str | None:
    """Among finished results."""
    peers = [library for library in row if not library.startswith("nearwood")]
    return min(peers, key=lambda library: row[library]["seconds"], default=None)


def lead(row: Row, library: str) -> float:
    return row[library]["seconds"] / row["nearwood"]["seconds"]


def lost_time(row: Row) -> str:
    """Says so if we fail, are slower than a peer, or are not twice as fast at a job that takes time."""
    if "failed" in row.get("nearwood", {}):
        return "**Failed**"
    row = finished(row)
    if "nearwood" not in row or not (peer := fastest_peer(row)):
        return ""
    ratio, title = lead(row, peer), LIBRARIES[peer].title
    if ratio < 1:
        return f"**Slower**: {times(ratio)} the speed of {title}"
    return f"Only {times(ratio)} the speed of {title}" if ratio < 2 and row[peer]["seconds"] > 0.1 else ""


def lost_score(row: Row) -> str:
    """Says so if we score lower than scikit-learn or, where that did not run, than the fastest peer."""
    row = finished(row)
    peer = "sklearn" if "sklearn" in row else fastest_peer(row)
    ours, theirs = row.get("nearwood", {}), row.get(peer, {})
    if score(ours) and score(theirs) and ours["score"] < theirs["score"] - SCORE_SLACK:
        return f"Scores {score(ours)} against {score(theirs)} for {LIBRARIES[peer].title}"
    return ""


def comparison(row: Row) -> str:
    row = finished(row)
    peers = [library for library in dict.fromkeys(["sklearn", fastest_peer(row)]) if library in row]
    leads = [f"{times(lead(row, library))} {library}" for library in peers if "nearwood" in row]
    return "; ".join(filter(None, [*leads, lost_time(row), lost_score(row)]))


def markdown(lines: list[dict[str, str]]) -> str:
    """A table without its empty columns."""
    if not lines:
        return "Not measured."
    columns = [column for column in lines[0] if any(line[column] for line in lines)]
    cells = [columns, ["---"] * len(columns), *([line[column] for column in columns] for line in lines)]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def table_line(name: str, about: str, row: Row) -> dict[str, str]:
    def time_of(library: str | None) -> str:
        if library not in row:
            return ""
        return duration(row[library]["seconds"]) + (" of CPU" if row[library].get("cpu") else "")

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
        "Tries": str(len(row["nearwood"]["tries"])),
    }


def markers() -> set[str]:
    return {name for page in PAGES for name in MARKED.findall(page.read_text("utf-8"))}


def fill(parts: dict[str, str]) -> None:
    """Rewrite what stands between `<!-- NAME -->` and `<!-- end -->` in the docs, for each of these names."""
    if absent := parts.keys() - markers():
        raise SystemExit(f"No page has a marker for: {', '.join(sorted(absent))}")

    def filled(at: re.Match[str]) -> str:
        return f"<!-- {at[1]} -->\n{parts[at[1]]}\n<!-- end -->" if at[1] in parts else at[0]

    for page in PAGES:
        page.write_text(MARKED.sub(filled, page.read_text("utf-8")), "utf-8")
