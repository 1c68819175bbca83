"""The workloads, by group."""

from bench.workloads import explore, formulas, grid, limits, targets

GROUPS = {
    "targets": targets.WORKLOADS,
    "also": limits.LIMIT_WORKLOADS,
    "formulas": formulas.WORKLOADS,
    "explore": explore.WORKLOADS,
    "huge": limits.HUGE_WORKLOADS,
    "grid": grid.WORKLOADS,
}
