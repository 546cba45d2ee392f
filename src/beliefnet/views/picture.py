"""A picture, and the files that it can become."""

import io
from typing import Any

from beliefnet.core import checks, files
from beliefnet.core.errors import FormatError
from beliefnet.core.types import Document, FilePath
from beliefnet.views import charts, report
from beliefnet.views.scene import Scene
from beliefnet.views.style import Figure, styled

_MOST_PIXELS = 60e6


def check_path(path: FilePath) -> str:
    """The extension, if it is that of a picture."""
    kind = files.extension(path)
    if kind not in (".svg", ".png", ".html"):
        raise FormatError(f"cannot write {path}: a picture is .svg, .png or .html")
    return kind


@checks.public
class Picture:
    """What `draw` returns. Notebooks show it, and `save` writes it."""

    def __init__(
        self, subject: object, drawing: Scene | Figure, case: Document | None = None
    ) -> None:
        self._subject, self._drawing, self._case = subject, drawing, case or {}

    def figure(self) -> Figure:
        """As a Matplotlib figure, to adjust."""
        return self._drawing.figure() if isinstance(self._drawing, Scene) else self._drawing

    def svg(self) -> str:
        """The text of an SVG file."""
        if isinstance(self._drawing, Scene):
            return self._drawing.svg()
        blank = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        text = self._render("svg", metadata=blank).decode()
        return text[text.index("<svg") :]

    def png(self) -> bytes:
        """The bytes of a PNG file."""
        return self._render("png")

    def html(self) -> str:
        """A self-contained report, with the picture in it."""
        learning = getattr(self._subject, "report", None)
        trace = ""
        if learning and len(learning.trace) > 2:
            trace = Picture(learning, charts.trace(learning)).svg()
        return report.page(self._subject, self.svg(), trace, **self._case)

    def save(self, path: FilePath) -> None:
        """Write the format that `path` names: .svg, .png or .html."""
        kind = check_path(path)
        if kind == ".png":
            data = self.png()
            with files.replacing(path) as scratch:
                scratch.write_bytes(data)
        else:
            files.write_text(path, self.svg() if kind == ".svg" else self.html())

    def _render(self, kind: str, **options: Any) -> bytes:
        buffer = io.BytesIO()
        figure = self.figure()
        inches = figure.get_size_inches()
        dpi = min(144, (_MOST_PIXELS / inches.prod()) ** 0.5, 30_000 / inches.max())
        with styled():
            figure.savefig(buffer, format=kind, dpi=dpi, facecolor="white", **options)
        return buffer.getvalue()

    def _repr_svg_(self) -> str:
        return self.svg()
