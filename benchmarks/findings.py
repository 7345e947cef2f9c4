"""What a section of the benchmark found, as Markdown that serves the terminal and the documentation alike."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

Row = Mapping[str, float]  # by workload; one with no result is absent


@dataclass
class Findings:
    """A missed goal is a result like any other. Only `failures`, such as a wrong gradient, fail the run."""

    blocks: dict[str, list[str]] = field(default_factory=dict)  # paragraphs, by their place in the documentation
    goals: list[tuple[str, str, bool]] = field(default_factory=list)  # what is wanted, what was measured, and if met
    failures: list[str] = field(default_factory=list)
    charted: dict[str, Row] = field(default_factory=dict)  # milliseconds by tool

    def add(self, place: str, *paragraphs: str) -> None:
        self.blocks.setdefault(place, []).extend(filter(None, paragraphs))

    def at_least(self, goal: str, row: Row, bound: float) -> None:
        if row:
            name = min(row, key=row.__getitem__)
            self.goals.append((goal, f"{number(row[name])} ({name})", row[name] >= bound))

    def at_most(self, goal: str, row: Row, bound: float) -> None:
        if row:
            name = max(row, key=row.__getitem__)
            self.goals.append((goal, f"{number(row[name])} ({name})", row[name] <= bound))


def number(value: float | None) -> str:
    """Three significant digits, with no exponent."""
    return "-" if value is None else f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def ratios(top: Row, bottom: Row) -> Row:
    return {name: top[name] / bottom[name] for name in top if name in bottom}


def bullets(items: Sequence[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])]
    padded = ([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])] for label, *cells in (header, rule, *rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)


def workload_table(title: str, names: Sequence[str], rows: Mapping[str, Row]) -> str:
    """A row with a gap has no mean, which would not be comparable with the others."""
    lines = []
    for label, row in rows.items():
        mean = statistics.geometric_mean(row[name] for name in names) if all(name in row for name in names) else None
        lines.append([label, *(number(row.get(name)) for name in names), number(mean)])
    return table([title, *names, "geo. mean"], lines)


def goal_table(goals: Sequence[tuple[str, str, bool]]) -> str:
    return table(
        ["Goal", "Worst case", "Met"], [[goal, worst, "yes" if met else "**no**"] for goal, worst, met in goals]
    )
