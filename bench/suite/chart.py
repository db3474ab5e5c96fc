"""A horizontal bar chart as a small SVG."""

from xml.etree import ElementTree

COLOURS = ["#0072b2", "#56b4e9", "#e69f00", "#d55e00", "#999999", "#009e73"]  # from the Okabe-Ito palette
WIDTH, LABELS, LONGEST_BAR, ROW = 760, 220, 480, 14


def bar_chart(title: str, groups: dict[str, dict[str, float]]) -> str:
    """`groups` maps each group's label to its bars: at most len(COLOURS) series, each with a positive value."""
    svg = ElementTree.Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": "sans-serif",
                                      "font-size": "12", "width": str(WIDTH)})

    def box(x: float, y: float, width: float, fill: str) -> None:
        ElementTree.SubElement(svg, "rect", x=f"{x:.0f}", y=f"{y:.0f}", width=f"{width:.1f}", height="12", fill=fill)

    def text(x: float, y: float, content: str) -> ElementTree.Element:
        element = ElementTree.SubElement(svg, "text", x=f"{x:.0f}", y=f"{y + 10:.0f}")
        element.text = content
        return element

    ElementTree.SubElement(svg, "rect", width="100%", height="100%", fill="white")
    text(10, 10, title).set("font-weight", "bold")
    colours = dict(zip(dict.fromkeys(series for bars in groups.values() for series in bars), COLOURS))
    x = 10.0
    for series, colour in colours.items():
        box(x, 32, 12, colour)
        text(x + 16, 32, series)
        x += 36 + 6.5 * len(series)

    longest = max(value for bars in groups.values() for value in bars.values())
    y = 60
    for label, bars in groups.items():
        text(10, y, label)
        for series, value in bars.items():
            length = max(1, LONGEST_BAR * value / longest)
            box(LABELS, y, length, colours[series])
            text(LABELS + length + 4, y, f"{value:.3g}")
            y += ROW
        y += ROW
    svg.set("height", str(y))
    return ElementTree.tostring(svg, encoding="unicode") + "\n"
