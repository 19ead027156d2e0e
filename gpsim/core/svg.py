"""SVG elements. Styles are attributes, so that a drawing looks the same once saved on its own."""

from collections.abc import Iterable
from unicodedata import east_asian_width

from markupsafe import Markup, escape

from gpsim.core.text import shown

# Blue and orange are Okabe and Ito's, which colour-blind readers can tell apart.
INK, FAINT, LINE, BLUE, ORANGE = "#1c2430", "#5b6675", "#d9dee5", "#0072b2", "#d55e00"
FONT = 12
LONGEST = 28  # Characters of a label. A tooltip has the rest.


def tag(name: str, *content: object, **attributes: object) -> Markup:
    """Content that is not `Markup` is escaped. An underscore in an attribute's name is a hyphen."""
    pairs = "".join(
        f' {key.replace("_", "-")}="{round(value, 2) if isinstance(value, float) else escape(value)}"'
        for key, value in attributes.items()
    )
    inner = "".join(part if isinstance(part, Markup) else escape(shown(part)) for part in content)
    return Markup(f"<{name}{pairs}>{inner}</{name}>" if inner else f"<{name}{pairs}/>")


def drawing(width: float, height: float, parts: Iterable[Markup]) -> Markup:
    width, height = round(width), round(height)
    return tag(
        "svg",
        tag("rect", width=width, height=height, fill="white"),
        *parts,
        xmlns="http://www.w3.org/2000/svg",
        width=width,
        height=height,
        viewBox=f"0 0 {width} {height}",
        font_family="DejaVu Sans, Verdana, sans-serif",
        font_size=FONT,
        fill=INK,
    )


def text(x: float, y: float, content: str, anchor: str = "middle", turn: int = 0, **style: object) -> Markup:
    """Centred on y, and turned anticlockwise by some degrees."""
    if turn:
        style["transform"] = f"rotate({-turn} {x:.1f} {y:.1f})"
    return tag("text", content, x=x, y=y + FONT * 0.35, text_anchor=anchor, **style)


def short(label: object) -> str:
    name = shown(label)
    return name if len(name) <= LONGEST else f"{name[: LONGEST // 2]}…{name[1 - LONGEST // 2 :]}"


def width_of(content: str) -> float:
    """Roughly, since the reader's font is unknown."""
    ems = (
        1 if east_asian_width(c) in "WF" or c in "mwMW" else 0.74 if c.isupper() else 0.61 for c in content
    )
    return FONT * sum(ems)
