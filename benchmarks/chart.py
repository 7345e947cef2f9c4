"""Times as an SVG bar chart on a log scale, with a panel for each workload.

It has no background, and its two colours are mid-tones, so that it can be read on a light page and on a dark one.
"""

import math
from collections.abc import Iterator, Mapping

from benchmarks.findings import Row, number

OURS, OTHERS = "#2f81f7", "#79818b"
COLUMNS = 2
LABELS, BARS, VALUES = 108, 280, 52  # the widths of a panel's parts
LINE, BAR, MARGIN = 17, 11, 12


def text(x: float, y: float, content: str, anchor: str = "start", colour: str = OTHERS, weight: str = "normal") -> str:
    style = f'text-anchor="{anchor}" fill="{colour}" font-weight="{weight}"'
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{content}</text>'


def panel(name: str, tools: Mapping[str, Row], decades: range) -> Iterator[str]:
    def position(exponent: float) -> float:
        return LABELS + BARS * (exponent - decades[0]) / (decades[-1] - decades[0])

    top, bottom = LINE + 4, LINE * (len(tools) + 1) + 4
    yield text(LABELS, LINE - 2, name, weight="bold")
    for exponent in decades:
        yield f'<path d="M{position(exponent):.0f} {top}V{bottom}" stroke="{OTHERS}" stroke-opacity="0.25"/>'
        yield text(position(exponent), bottom + 14, f"{10.0**exponent:,g}", "middle")
    for line, (tool, row) in enumerate(tools.items()):
        y, colour, weight = top + LINE * line + 3, *((OTHERS, "normal") if line else (OURS, "bold"))
        end = position(math.log10(row[name])) if name in row else LABELS
        yield text(LABELS - 6, y + BAR - 1, tool, "end", colour, weight)
        yield f'<rect x="{LABELS}" y="{y}" width="{end - LABELS:.1f}" height="{BAR}" fill="{colour}"/>'
        yield text(end + 4, y + BAR - 1, number(row[name]) if name in row else "no result", "start", colour, weight)


def bar_chart(title: str, tools: Mapping[str, Row]) -> str:
    """The first of `tools` is picked out in colour."""
    names = list(next(iter(tools.values())))
    exponents = [math.log10(value) for row in tools.values() for value in row.values()]
    decades = range(math.floor(min(exponents) - 0.1), math.ceil(max(exponents)) + 1)  # so that every bar shows
    across, down = LABELS + BARS + VALUES, LINE * (len(tools) + 3)
    width, height = COLUMNS * across + 2 * MARGIN, math.ceil(len(names) / COLUMNS) * down + 2 * LINE + MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"',
        ' role="img" font-family="Helvetica, Arial, DejaVu Sans, sans-serif" font-size="12">',
        f"<title>{title}</title>",
        text(width / 2, LINE + 2, title, "middle", weight="bold"),
    ]
    for index, name in enumerate(names):
        x, y = MARGIN + index % COLUMNS * across, 2 * LINE + index // COLUMNS * down
        lines += [f'<g transform="translate({x} {y})">', *panel(name, tools, decades), "</g>"]
    return "\n".join([*lines, "</svg>\n"])
