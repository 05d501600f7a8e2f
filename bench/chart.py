"""Draws docs/speed.svg from the first table of docs/performance.md."""

from __future__ import annotations

import html
import itertools
import math
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
LEFT, DECADE, ROW = 150, 330, 24


def read_rows() -> list[tuple[str, float, float]]:
    """Each group's name, mean and least, from the table's first three columns."""
    lines = (DOCS / "performance.md").read_text().splitlines()
    table = itertools.dropwhile(lambda line: not line.startswith("|---"), lines)
    cells = [line.split("|")[1:4] for line in itertools.takewhile(bool, table)][1:]
    return [(name.strip(), float(mean), float(least)) for name, mean, least in cells]


def x_of(speed_up: float) -> int:
    return round(LEFT + DECADE * math.log10(speed_up))


def main() -> None:
    rows = read_rows()
    bottom = ROW * (len(rows) + 1.5)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="680" height="{bottom + ROW}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="18">Speed-up over libtensorflow: the mean, and the least</text>',
    ]
    for tick in (1, 2, 5, 10, 20):
        parts += [
            f'<path d="M{x_of(tick)} {ROW + 4}V{bottom}" stroke="#ccc"/>',
            f'<text x="{x_of(tick)}" y="{bottom + 16}" text-anchor="middle">{tick}x</text>',
        ]
    for index, (name, mean, least) in enumerate(rows):
        y = ROW * (index + 1.5)
        parts += [
            f'<text x="{LEFT - 12}" y="{y + 13}" text-anchor="end">{html.escape(name)}</text>',
            f'<path d="M{LEFT} {y + 8}H{x_of(mean)}" stroke="#4a86c5" stroke-width="16"/>',
            f'<path d="M{x_of(least)} {y}v16" stroke="#123" stroke-width="2"/>',
            f'<text x="{x_of(mean) + 6}" y="{y + 13}">{mean:g}</text>',
        ]
    (DOCS / "speed.svg").write_text("\n".join([*parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
