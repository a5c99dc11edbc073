"""Time nearwood beside other libraries, each in a process of its own.

Results accumulate in a file, so a run can be made in parts and one library timed again alone.
"""

import argparse
import json
import math
import os
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from fnmatch import fnmatch
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

from . import publish, report
from .datasets import Unavailable
from .libraries import LIBRARIES
from .measure import measure
from .workloads import GROUPS, ON_REQUEST, WORKLOADS
from .workloads.common import Workload

THREAD_VARIABLES = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS"]
USUAL_TRIES = 3
SLOW_SECONDS = 1  # A workload at which any library takes longer gets one try, unless --tries is given.
# Figures that take too long to measure in every run, as results by workload and library.
RECORDED = json.loads(Path(__file__).with_name("recorded.json").read_text())


class Processes:
    """A process for each library and environment. Thread pools that share a process slow each other down."""

    def __init__(self) -> None:
        self._processes: dict[Any, ProcessPoolExecutor] = {}

    def run(self, workload: Workload, library: str, threads: int, tries: tuple[int, float]) -> dict[str, Any]:
        key = LIBRARIES[library].module, threads, workload.environment
        variables = dict.fromkeys(THREAD_VARIABLES, str(threads)) | dict(workload.environment)
        with patch.dict(os.environ, variables):  # A process starts with its first job.
            if key not in self._processes:
                self._processes[key] = ProcessPoolExecutor(1, get_context("spawn"))
            job = self._processes[key].submit(measure, workload.name, library, threads, *tries)
        try:
            return job.result()
        except Unavailable as reason:
            return {"skipped": str(reason)}
        except Exception as error:
            if isinstance(error, BrokenProcessPool):
                del self._processes[key]
            return {"failed": f"{type(error).__name__}: {getattr(error, 'stderr', None) or error}"[-300:]}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.run", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="workloads or groups, with wildcards; by default all but the slowest groups")
    add("-l", "--library", action="append", help="only these, with wildcards; `peers` is all but ours")
    add("--all-peers", action="store_true", help="also the peers that are known to be slower")
    add(
        "--data", type=Path, help="a folder of Parquet tables; without it, scikit-learn downloads what it can"
    )
    add("--threads", type=int, default=2)
    add(
        "--tries",
        type=int,
        help=f"by default {USUAL_TRIES}, or 1 where a library takes over {SLOW_SECONDS} s",
    )
    add("--recorded", action="store_true", help="also time the slow jobs that bench/recorded.json holds")
    add("--results", type=Path, default=Path("build/bench.json"), help="the file that keeps the figures")
    add("--resume", action="store_true", help="time only what has no figure yet")
    add("--prepare", action="store_true", help="make the data, fill the kernel cache, check our answers")
    add("--publish", action="store_true", help="then rewrite the tables in the docs from the results")
    add("--publish-only", action="store_true", help="do that without timing anything")
    add("--list", action="store_true", help="show the workloads and their libraries")
    options = parser.parse_args()
    for name in options.names:
        if not chosen([name]):
            parser.error(f"no workload or group matches {name!r}; see --list")
    for name in options.library or ():
        if name != "peers" and not any(fnmatch(library, name) for library in LIBRARIES):
            parser.error(f"no library matches {name!r}; there are {', '.join(LIBRARIES)}")
    return options


def chosen(names: list[str]) -> list[tuple[str, Workload]]:
    return [
        (group, workload)
        for group, workloads in GROUPS.items()
        for workload in workloads
        if any(name == group or fnmatch(workload.name, name) for name in names)
        or (not names and group not in ON_REQUEST)
    ]


def libraries_for(group: str, workload: Workload, options: argparse.Namespace) -> list[str]:
    usual = ["nearwood", *(["nearwood-1"] if group == "headline" else []), *workload.peers.split()]
    patterns = options.library or ["nearwood*" if options.prepare else "*"]

    def wanted(library: str) -> bool:
        if library in patterns:
            return True
        matches = any(fnmatch(library, pattern) for pattern in patterns)
        expected = library in usual or (options.all_peers and library != "nearwood-1")
        return expected and (matches or ("peers" in patterns and not library.startswith("nearwood")))

    known = dict.fromkeys(["nearwood", "nearwood-1", *usual, *workload.also.split()])
    left_out = () if options.recorded else RECORDED.get(workload.name, ())
    # Peers go first: a slow one settles the number of tries for the others.
    libraries = [library for library in known if wanted(library) and library not in left_out]
    return sorted(libraries, key=lambda library: library.startswith("nearwood"))


def tries_for(row: report.Row, options: argparse.Namespace) -> tuple[int, float]:
    """The next library's number of tries, and the seconds above which it stops after the first."""
    if options.prepare or options.tries:
        return 1 if options.prepare else options.tries, math.inf
    is_slow = any(result["seconds"] > SLOW_SECONDS for result in report.finished(row).values())
    return 1 if is_slow else USUAL_TRIES, SLOW_SECONDS


def main() -> None:
    options = parse()
    publishes = options.publish or options.publish_only
    if publishes:
        publish.require_markers()
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":  # They would slow the peers on a newer CPU.
        os.environ.pop(name, None)
    if options.data:
        os.environ["NEARWOOD_BENCH_DATA"] = str(options.data.resolve())
    stored = json.loads(options.results.read_text()) if options.results.exists() else {}
    results = stored.setdefault(str(options.threads), {})
    processes, began, faults = Processes(), time.monotonic(), []
    for group, workload in [] if options.publish_only else chosen(options.names or ["*"] * options.list):
        libraries, row = libraries_for(group, workload, options), results.setdefault(workload.name, {})
        if options.list:
            print(f"{group:18}{workload.name:34}{workload.about:56} {' '.join(libraries)}")
            continue
        print(f"{workload.name}: {workload.about}  [{time.monotonic() - began:.0f} s]", flush=True)
        for library in libraries:
            module = LIBRARIES[library].module
            if options.resume and "tries" in row.get(library, {}):
                continue
            if module and not find_spec(module):
                result = {"skipped": "not installed"}
            else:
                threads = 1 if library == "nearwood-1" else options.threads
                others = {other: row[other] for other in row if other != library}
                result = processes.run(workload, library, threads, tries_for(others, options))
            print(f"  {library:16}{report.describe(result)}", flush=True)
            if "failed" in result and module == "nearwood":
                faults.append(workload.name)
            if not options.prepare and "skipped" not in result:
                row[library] = result
                options.results.parent.mkdir(parents=True, exist_ok=True)
                options.results.write_text(json.dumps(stored, indent=1))
        if not options.prepare and (comparison := report.comparison(RECORDED.get(workload.name, {}) | row)):
            print(f"  => {comparison}", flush=True)
    if publishes:
        with_recorded = {name: RECORDED.get(name, {}) | results.get(name, {}) for name in WORKLOADS}
        publish.publish(with_recorded, options.threads)
    if faults:
        raise SystemExit(f"nearwood failed at: {', '.join(dict.fromkeys(faults))}")


if __name__ == "__main__":
    main()
