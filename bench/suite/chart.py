"""Markdown tables, and charts as small SVGs."""

import math
from collections.abc import Iterable
from xml.etree import ElementTree

COLOURS = ["#0072b2", "#56b4e9", "#e69f00", "#d55e00", "#999999", "#009e73"]  # from the Okabe-Ito palette
WIDTH, LABELS, PLOT, ROW = 760, 220, 480, 14


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


class Canvas:
    def __init__(self, title: str):
        self.svg = ElementTree.Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": "sans-serif",
                                               "font-size": "12", "width": str(WIDTH)})
        ElementTree.SubElement(self.svg, "rect", width="100%", height="100%", fill="white")
        self.text(10, 10, title).set("font-weight", "bold")

    def box(self, x: float, y: float, width: float, fill: str) -> None:
        ElementTree.SubElement(self.svg, "rect", x=f"{x:.0f}", y=f"{y:.0f}", width=f"{width:.1f}", height="12",
                               fill=fill)

    def text(self, x: float, y: float, content: str) -> ElementTree.Element:
        element = ElementTree.SubElement(self.svg, "text", x=f"{x:.0f}", y=f"{y + 10:.0f}")
        element.text = content
        return element

    def line(self, points: Iterable[tuple[float, float]], colour: str, width: int = 1) -> None:
        ElementTree.SubElement(self.svg, "polyline", {"stroke-width": str(width)}, fill="none", stroke=colour,
                               points=" ".join(f"{x:.0f},{y:.0f}" for x, y in points))

    def key(self, x: float, y: float, series: str, colour: str) -> None:
        self.box(x, y, 12, colour)
        self.text(x + 16, y, series)

    def finish(self, height: int) -> str:
        self.svg.set("height", str(height))
        return ElementTree.tostring(self.svg, encoding="unicode") + "\n"


def bar_chart(title: str, groups: dict[str, dict[str, float]]) -> str:
    """`groups` maps each group's label to its bars: at most len(COLOURS) series, each with a positive value."""
    canvas = Canvas(title)
    colours = dict(zip(dict.fromkeys(series for bars in groups.values() for series in bars), COLOURS))
    x = 10.0
    for series, colour in colours.items():
        canvas.key(x, 32, series, colour)
        x += 36 + 6.5 * len(series)

    longest = max(value for bars in groups.values() for value in bars.values())
    y = 60
    for label, bars in groups.items():
        canvas.text(10, y, label)
        for series, value in bars.items():
            length = max(1, PLOT * value / longest)
            canvas.box(LABELS, y, length, colours[series])
            canvas.text(LABELS + length + 4, y, f"{value:.3g}")
            y += ROW
        y += ROW
    return canvas.finish(y)


def curves(title: str, series: dict[str, list[tuple[float, float]]]) -> str:
    """At most len(COLOURS) series of positive points, on logarithmic axes."""
    left, top, height = 60, 40, 240
    across, up = (range(math.floor(math.log10(min(values))), math.floor(math.log10(max(values))) + 2)
                  for values in zip(*(point for points in series.values() for point in points)))

    def place(x_power: float, y_power: float) -> tuple[float, float]:
        return (left + PLOT * (x_power - across[0]) / (len(across) - 1),
                top + height * (up[-1] - y_power) / (len(up) - 1))

    canvas = Canvas(title)
    for power in across:
        canvas.line([place(power, up[0]), place(power, up[-1])], "#dddddd")
        canvas.text(place(power, 0)[0] - 10, top + height + 4, f"1e{power}")
    for power in up:
        canvas.line([place(across[0], power), place(across[-1], power)], "#dddddd")
        canvas.text(10, place(0, power)[1] - 6, f"{10.0 ** power:g}")
    for index, ((label, points), colour) in enumerate(zip(series.items(), COLOURS)):
        canvas.line((place(math.log10(x), math.log10(y)) for x, y in points), colour, 3)
        canvas.key(left + PLOT + 20, top + 20 * index, label, colour)
    return canvas.finish(top + height + 30)
