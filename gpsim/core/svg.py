"""SVG elements are made here. Styles are attributes, so that a drawing looks the same saved on its own."""

from collections.abc import Iterable
from unicodedata import east_asian_width

from markupsafe import Markup, escape

from gpsim.core.text import shown

# Blue and orange are Okabe and Ito's, which colour-blind readers can tell apart.
BLUE = "#0072b2"
ORANGE = "#d55e00"
INK = "#1c2430"
FAINT = "#5b6675"
LINE = "#d9dee5"
FONT = 12
LONGEST = 28  # Characters of a label. A tooltip has the rest.


def tag(name: str, *content: object, **attributes: object) -> Markup:
    """Return an element.

    Content that is not `Markup` is escaped. An underscore in an attribute's name is a hyphen.
    """
    pairs = "".join(
        f' {key.replace("_", "-")}="{round(value, 2) if isinstance(value, float) else escape(value)}"'
        for key, value in attributes.items()
    )
    inner = "".join(part if isinstance(part, Markup) else escape(shown(part)) for part in content)
    return Markup(f"<{name}{pairs}>{inner}</{name}>" if inner else f"<{name}{pairs}/>")


def drawing(width: float, height: float, parts: Iterable[Markup]) -> Markup:
    """Return a whole SVG image of these parts, on white."""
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
    """Return a line of text that is centred on y, and turned anticlockwise by `turn` degrees."""
    if turn:
        style["transform"] = f"rotate({-turn} {x:.1f} {y:.1f})"
    return tag("text", content, x=x, y=y + FONT * 0.35, text_anchor=anchor, **style)


def short(label: object) -> str:
    """Return a label, with its middle left out if it is too long for a drawing."""
    name = shown(label)
    return name if len(name) <= LONGEST else f"{name[: LONGEST // 2]}…{name[1 - LONGEST // 2 :]}"


def width_of(content: str) -> float:
    """Return the width of a text in pixels. It is rough, since the reader's font is unknown."""
    return FONT * sum(map(_ems, content))


def _ems(character: str) -> float:
    if east_asian_width(character) in "WF" or character in "mwMW":
        return 1
    return 0.74 if character.isupper() else 0.61
