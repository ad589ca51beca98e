"""Draws the "Speed-up" column of benchmark tables as an SVG bar chart.

    python tests/bench/copy_cpu.py | python tests/bench/chart.py > chart.svg

It reads Markdown. Each table that has that column becomes a panel, under the heading before it.
The scale is logarithmic and bars start at 1x, so half as fast looks as large as twice as fast.
"""

import argparse
import fileinput
import math
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from html import escape

COLUMN = "Speed-up"
MARGIN, ROW, BAR, HEADING, AXIS = 16, 22, 14, 34, 44
PLOT_WIDTH, VALUE_WIDTH, LETTER_WIDTH = 400, 52, 7
STYLE = """
text { font: 13px system-ui, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.heading { font-weight: 600 } .note { fill: #656d76; font-size: 12px }
.paper { fill: #ffffff } .grid { stroke: #e2e6ea } .parity { stroke: #656d76 }
.faster { fill: #2f6fde } .slower { fill: #d1741f }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .note { fill: #9198a1 } .paper { fill: #0d1117 } .grid { stroke: #2a313c }
}
"""


@dataclass
class Panel:
    title: str
    bars: list[tuple[str, float]] = field(default_factory=list)


def read_panels(lines: Iterable[str]) -> list[Panel]:
    panels: list[Panel] = []
    title = ""
    header: list[str] = []
    for line in map(str.strip, lines):
        if not line.startswith("|"):
            title = line.lstrip("# ") if line.startswith("#") else title
            header = []
            continue
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        if not header:
            header = cells
            panels.append(Panel(title))
        elif COLUMN in header and cells[0].strip("-: "):
            figure = dict(zip(header, cells, strict=False)).get(COLUMN, "")
            panels[-1].bars.append((cells[0], read_ratio(figure, cells[0])))
    return [panel for panel in panels if panel.bars]


def read_ratio(figure: str, label: str) -> float:
    try:
        ratio = float(figure.removesuffix("x"))
    except ValueError:
        ratio = math.nan
    if not 0 < ratio < math.inf:
        sys.exit(f'chart.py: the speed-up of "{label}" is "{figure}"; give one such as "2.5x"')
    return ratio


def text(x: float, y: float, words: str, anchor: str = "start", style: str = "label") -> str:
    attributes = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" class="{style}"'
    return f"<text {attributes}>{escape(words)}</text>"


class Chart:
    def __init__(self, panels: list[Panel]) -> None:
        bars = [bar for panel in panels for bar in panel.bars]
        powers = [math.log2(ratio) for _, ratio in bars]
        self.panels = panels
        self.powers = range(min(math.floor(min(powers)), 0), max(math.ceil(max(powers)), 1) + 1)
        self.left = 2 * MARGIN + LETTER_WIDTH * max(len(label) for label, _ in bars)
        self.width = self.left + PLOT_WIDTH + VALUE_WIDTH + MARGIN
        self.height = MARGIN + HEADING * len(panels) + ROW * len(bars) + AXIS

    def place(self, ratio: float) -> float:
        return self.left + PLOT_WIDTH * (math.log2(ratio) - self.powers[0]) / (len(self.powers) - 1)

    def draw_panel(self, panel: Panel, top: int) -> Iterator[str]:
        yield text(MARGIN, top - 10, panel.title, style="heading")
        for power in self.powers:
            line = f"M{self.place(2**power):.0f} {top}v{ROW * len(panel.bars)}"
            yield f'<path d="{line}" class="{"grid" if power else "parity"}"/>'
        for row, (label, ratio) in enumerate(panel.bars):
            y = top + ROW * row + (ROW - BAR) // 2
            start, end = sorted((self.place(1), self.place(ratio)))
            box = f'x="{start:.1f}" y="{y}" width="{max(end - start, 2):.1f}" height="{BAR}"'
            yield f'<rect {box} rx="2" class="{"faster" if ratio >= 1 else "slower"}"/>'
            yield text(self.left - MARGIN, y + BAR - 2, label, "end")
            yield text(end + 7, y + BAR - 2, f"{ratio:.1f}x")

    def draw(self, caption: str) -> Iterator[str]:
        size = f'width="{self.width}" height="{self.height}"'
        view = f'viewBox="0 0 {self.width} {self.height}"'
        yield f'<svg xmlns="http://www.w3.org/2000/svg" {size} {view} role="img">'
        yield f"<title>{escape(caption)}</title>"
        yield f"<style>{STYLE}</style>"
        yield f'<rect {size} rx="6" class="paper"/>'
        top = MARGIN // 2
        for panel in self.panels:
            yield from self.draw_panel(panel, top + HEADING)
            top += HEADING + ROW * len(panel.bars)
        for power in self.powers:
            yield text(self.place(2**power), top + 18, f"{2**power:g}x", "middle", "note")
        yield text(self.left + PLOT_WIDTH / 2, top + 38, caption, "middle", "note")
        yield "</svg>"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", help="Markdown files (default: standard input)")
    parser.add_argument("--rows", type=int, help="draw only the first ROWS of each table")
    parser.add_argument("--caption", default="Speed-up over the usual way")
    arguments = parser.parse_args()
    if arguments.rows is not None and arguments.rows < 1:
        parser.error("--rows must be 1 or more")
    try:
        with fileinput.input(arguments.files, encoding="utf-8") as lines:
            panels = [Panel(p.title, p.bars[: arguments.rows]) for p in read_panels(lines)]
    except OSError as error:
        sys.exit(f"chart.py: {error}")
    if not panels:
        sys.exit(f'chart.py: no table has a "{COLUMN}" column; give a copy benchmark\'s output')
    print("\n".join(Chart(panels).draw(arguments.caption)))


if __name__ == "__main__":
    main()
