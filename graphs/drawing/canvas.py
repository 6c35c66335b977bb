"""Matplotlib, which is optional, and text in it that stays text."""

from functools import cache
from typing import TYPE_CHECKING, Any

from .text import printable

if TYPE_CHECKING:
    from matplotlib.text import Text

_WIDE_FONTS = (
    "Noto Sans CJK",
    "Noto Sans Devanagari",
    "Noto Sans Thai",
    "PingFang",
    "Arial Unicode",
    "Microsoft YaHei",
)


def pyplot() -> Any:
    """`matplotlib.pyplot`, or an error that says what to install."""
    try:
        import matplotlib.pyplot
    except ImportError:
        raise ModuleNotFoundError(
            "plotting needs Matplotlib: pip install matplotlib, or install blocktap with the extra [plot]",
            name="matplotlib",
        ) from None
    return matplotlib.pyplot


def literally(artist: "Text", text: str) -> None:
    """Show `text` as it is: not as mathematics or TeX, and in another installed font where the usual one has gaps."""
    artist.set(text=printable(text), parse_math=False, usetex=False)
    if not text.isascii():
        artist.set_fontfamily([*artist.get_fontfamily(), *_fallback_fonts()])


@cache
def _fallback_fonts() -> list[str]:
    from matplotlib.font_manager import get_font_names

    return sorted(name for name in get_font_names() if name.startswith(_WIDE_FONTS))
