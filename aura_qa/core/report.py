"""The self-contained report page, and its short form for the terminal."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOT_STYLE = {
    "text.parse_math": False,  # a label such as "$5 or $6" is the user's text, not TeX
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "font.size": 9,
}


@dataclass(frozen=True)
class Table:
    """On a page, the columns named in `filters` get a menu each, beside a search box."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""
    filters: Sequence[str] = ()

    def cells(self) -> list[list[str]]:
        return [[_format_cell(value) for value in row] for row in self.rows]

    def as_text(self) -> str:
        lines = [list(self.header), *self.cells()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        padded = ["  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines]
        return "\n".join([self.title, *padded])


@dataclass(frozen=True)
class Plot:
    """A figure that `draw` fills in when the page is written. `size` is in inches."""

    title: str
    draw: Callable[[Figure], None]
    note: str = ""
    size: tuple[float, float] = (8, 3)

    def as_png(self) -> bytes:
        # Late, since matplotlib takes half a second and Python callers may never want a page.
        from matplotlib import style
        from matplotlib.figure import Figure

        with style.context(_PLOT_STYLE):
            figure = Figure(figsize=self.size, layout="constrained")
            self.draw(figure)
            image = io.BytesIO()
            figure.savefig(image, format="png", dpi=160)
        return image.getvalue()

    def as_data_url(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.as_png()).decode()


@dataclass(frozen=True)
class Report:
    """`summary` holds the findings in plain sentences; `blocks` hold the evidence."""

    title: str
    summary: Sequence[str]
    blocks: Sequence[Table | Plot]

    def as_html(self, settings: Table | None = None) -> str:
        pages = Environment(loader=PackageLoader("aura_qa.core", "templates"), autoescape=True)
        return pages.get_template("report.html").render(report=self, settings=settings)

    def for_card(self) -> dict[str, Any]:
        """The summary, the first table and the first plot, as a card's keywords."""
        return {
            "findings": self.summary,
            "tables": [block for block in self.blocks if isinstance(block, Table)][:1],
            "figure": next((block for block in self.blocks if isinstance(block, Plot)), None),
        }

    def as_text(self) -> str:
        """The summary and the first table."""
        tables = [block.as_text() for block in self.blocks if isinstance(block, Table)]
        return "\n\n".join(["\n".join(self.summary), *tables[:1]])


def _format_cell(value: object) -> str:
    if value is None or value != value:
        return "-"
    if isinstance(value, float):
        return f"{value:.3f}"
    return f"{value:,}" if type(value) is int else str(value)
