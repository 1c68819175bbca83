"""Time betahat against its peers and print a Markdown table for each group of workloads."""

import argparse
import json
import math
import os
import platform
import re
import sys
import time
from dataclasses import asdict
from fnmatch import fnmatchcase
from importlib import metadata
from pathlib import Path

# These force a slower BLAS kernel on the peers. OpenBLAS reads them on load: unset them before importing numpy.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
os.environ["MPLBACKEND"] = "Agg"

from bench import report
from bench.harness import Options, measure_workload
from bench.workloads import GROUPS

REPORTED_PACKAGES = ("betahat", "numpy", "pandas", "polars", "polars_ds", "duckdb", "fereg", "pyfixest", "statsmodels")
JSON_PROPERTIES = ("label", "fastest", "ratio", "lower_bound", "verdict")


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    names_help = f"groups ({', '.join(GROUPS)}), workloads, name prefixes, or patterns with *; default: targets"
    parser.add_argument("names", nargs="*", default=["targets"], help=names_help)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplier for large workloads' row counts")
    parser.add_argument("--only-betahat", action="store_true", help="run no peers")
    parser.add_argument("--all-peers", action="store_true", help="add the slow peers, with six times the timeout")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="thread count per contender")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results to FILE")
    parser.add_argument("--list", action="store_true", help="print the selected workloads' names and exit")
    return parser


def _matches_selector(selector: str, group: str, workload_name: str) -> bool:
    if selector in GROUPS:
        return selector == group
    return fnmatchcase(workload_name, selector) or workload_name.startswith(f"{selector}-")


def _describe_machine(thread_count: int) -> dict[str, object]:
    processors = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    installed_versions = {package.name: package.version for package in metadata.distributions()}
    return {
        "processor": processors[0] if processors else platform.machine(),
        "threads": thread_count,
        "python": platform.python_version(),
        "versions": {name: installed_versions[name] for name in REPORTED_PACKAGES if name in installed_versions},
    }


def _write_json(path: Path, machine: dict[str, object], results: dict[str, list[report.ResultRow]]) -> None:
    records = [
        {"group": group, **asdict(row)} | {key: getattr(row, key) for key in JSON_PROPERTIES}
        for group, rows in results.items()
        for row in rows
    ]
    path.write_text(json.dumps({"machine": machine, "results": records}, indent=1))


def main() -> int:
    parser = _build_parser()
    arguments = parser.parse_args()
    if not 0 < arguments.scale < math.inf or not 1 <= arguments.threads <= len(os.sched_getaffinity(0)):
        parser.error("--scale must be positive, and --threads between 1 and the number of cores")
    all_workloads = [(group, workload) for group, workloads in GROUPS.items() for workload in workloads]
    for name in arguments.names:
        if not any(_matches_selector(name, group, workload.name) for group, workload in all_workloads):
            parser.error(f"no workload or group is called {name!r}; see --list '*'")
    selected_workloads = [
        (group, workload)
        for group, workload in all_workloads
        if any(_matches_selector(name, group, workload.name) for name in arguments.names)
    ]
    if arguments.list:
        print("\n".join(f"{group:9}{workload.name}" for group, workload in selected_workloads))
        return 0

    options = Options(arguments.scale, arguments.only_betahat, arguments.all_peers, arguments.threads)
    machine = _describe_machine(options.thread_count)
    results: dict[str, list[report.ResultRow]] = {}
    for group, workload in selected_workloads:
        start = time.perf_counter()
        rows = list(measure_workload(workload, options))
        results.setdefault(group, []).extend(rows)
        timings = "; ".join(f"{row.variant} {row.problem or report.format_duration(row.seconds)}" for row in rows)
        print(f"[{time.perf_counter() - start:5.1f} s] {workload.name}: {timings}", file=sys.stderr, flush=True)
        if arguments.json:  # After every workload, so that an interrupted run keeps its results.
            _write_json(arguments.json, machine, results)

    print(f"{machine['processor']}, threads: {options.thread_count}")
    for group, rows in results.items():
        if group == "grid":
            rows.sort(key=lambda row: row.ratio or math.inf)
        print(f"\n## {group}\n\n{report.format_table(rows)}")
    return int(any(row.verdict == "failed" for rows in results.values() for row in rows))


if __name__ == "__main__":
    sys.exit(main())
