"""Results, and their Markdown tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bench.spec import Target

HEADER = ("workload", "rows", "betahat", "fastest peer", "its time", "ratio", "must reach", "aim", "verdict")
HEADER_EXTRA = ("memory", "bare read", "other peers")


@dataclass(frozen=True)
class ResultRow:
    """One variant of a workload. The field names and `bench.__main__.JSON_PROPERTIES` are keys of the JSON output."""

    workload: str
    variant: str
    rows: int
    threads: int
    seconds: float | None
    peers: dict[str, float]
    over_cap: list[str]
    target: Target
    memory: int | None
    input_bytes: int
    read_seconds: float | None
    problem: str | None
    notes: list[str]

    @property
    def label(self) -> str:
        return f"{self.workload}, {self.variant}"

    @property
    def fastest(self) -> str | None:
        return min(self.peers, key=self.peers.__getitem__, default=None)

    @property
    def ratio(self) -> float | None:
        """The speed-up of betahat over the fastest peer."""
        if self.problem or not self.fastest or not self.seconds:
            return None
        return self.peers[self.fastest] / self.seconds

    @property
    def lower_bound(self) -> bool:
        return self.fastest in self.over_cap

    @property
    def memory_limit(self) -> float | None:
        if self.target.input_multiple:
            return self.target.input_multiple * self.input_bytes
        return self.target.megabytes * 1e6 if self.target.megabytes else None

    @property
    def verdict(self) -> str:
        if self.problem:
            return self.problem.partition(":")[0]
        target = self.target
        ratio = self.ratio
        if self.memory_limit and (self.memory or 0) > self.memory_limit:
            return "MISS (memory)"
        if target.seconds and (self.seconds or 0) > target.seconds:
            return "MISS"
        min_ratio = 1 / target.cost if target.cost else target.must
        if min_ratio is None:
            return "met" if target.seconds or self.memory_limit else ""
        if ratio is None:
            return ""
        if ratio < min_ratio:
            return "unknown" if self.lower_bound else "MISS"
        return "aim" if target.aim and ratio >= target.aim else "met"


def format_duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds >= 0.9995:
        return f"{seconds:.3g} s"
    if seconds >= 0.9995e-3:
        return f"{seconds / 1e-3:.3g} ms"
    return f"{seconds / 1e-6:.3g} µs"


def format_ratio(ratio: float | None) -> str:
    if ratio is None:
        return ""
    return f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.3g}x"


def format_markdown(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join("| " + " | ".join(line) + " |" for line in (header, ["---"] * len(header), *lines))


def format_table(rows: Sequence[ResultRow]) -> str:
    notes = [f"{row.label} {row.problem}" for row in rows if row.problem]
    notes += [note if " skipped: " in note else f"{row.workload}: {note}" for row in rows for note in row.notes]
    note_list = "".join(f"\n- {note}" for note in dict.fromkeys(notes))
    return format_markdown(HEADER + HEADER_EXTRA, map(_format_cells, rows)) + "\n" + note_list


def _format_cells(row: ResultRow) -> list[str]:
    def format_peer_time(name: str) -> str:
        return ("over " if name in row.over_cap else "") + format_duration(row.peers[name])

    target = row.target
    ratio_text = ("over " if row.lower_bound and row.ratio else "") + format_ratio(row.ratio)
    requirement_text = format_ratio(target.must)
    if target.cost:
        ratio_text = f"takes {format_ratio(1 / row.ratio)}" if row.ratio else ""
        requirement_text = f"at most {format_ratio(target.cost)}"
    if target.seconds:
        requirement_text = f"at most {format_duration(target.seconds)}"
    memory_text = "" if row.memory is None else f"{row.memory / 1e6:,.0f} MB"
    if memory_text and row.memory_limit:
        memory_text += f" (limit {row.memory_limit / 1e6:,.0f})"
    other_peers = sorted(row.peers, key=row.peers.__getitem__)[1:]
    return [
        row.label,
        f"{row.rows:,}",
        format_duration(row.seconds),
        row.fastest or "",
        format_peer_time(row.fastest) if row.fastest else "",
        ratio_text,
        requirement_text,
        format_ratio(target.aim),
        row.verdict,
        memory_text,
        format_duration(row.read_seconds),
        ", ".join(f"{name} {format_peer_time(name)}" for name in other_peers),
    ]
