"""A picture, and the files that it can become."""

import io
from html import escape
from typing import Any

from beliefnet.core import checks, files
from beliefnet.core.errors import FormatError
from beliefnet.core.types import FilePath
from beliefnet.graphical.normal import Normal
from beliefnet.network.network import Network
from beliefnet.views import charts, networks
from beliefnet.views.scene import Scene
from beliefnet.views.style import INK, PALE, Figure, styled

_MOST_PIXELS = 60e6
_PAGE = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: {INK}; max-width: 72rem; margin: 2rem auto }}
body {{ padding: 0 1rem }} svg {{ max-width: 100%; height: auto }} summary {{ cursor: pointer }}
pre {{ background: {PALE}; padding: 1rem; border-radius: 8px; overflow: auto }}
</style>
"""


def check_path(path: FilePath) -> str:
    """The extension, if it is that of a picture."""
    kind = files.extension(path)
    if kind not in (".svg", ".png", ".html"):
        raise FormatError(f"cannot write {path}: a picture is .svg, .png or .html")
    return kind


@checks.public
class Picture:
    """What `draw` returns. Notebooks show it, and `save` writes it."""

    def __init__(self, subject: object, drawing: Scene | Figure) -> None:
        self._subject, self._drawing = subject, drawing

    def figure(self) -> Figure:
        """As a Matplotlib figure, to adjust."""
        return self._drawing.figure() if isinstance(self._drawing, Scene) else self._drawing

    def svg(self) -> str:
        if isinstance(self._drawing, Scene):
            return self._drawing.svg()
        blank = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        text = self._render("svg", metadata=blank).decode()
        return text[text.index("<svg") :]

    def png(self) -> bytes:
        return self._render("png")

    def html(self) -> str:
        """A self-contained report: the picture, the description, how it was learned, the tables."""
        subject = self._subject
        title = escape(getattr(subject, "name", "") or type(subject).__name__)
        parts = [_PAGE, f"<title>{title}</title><h1>{title}</h1>", self.svg()]
        parts.append(f"<pre>{escape(str(subject))}</pre>")
        report = getattr(subject, "report", None)
        if report:
            parts.append(f"<h2>How it was learned</h2><pre>{escape(str(report))}</pre>")
            if len(report.trace) > 2:
                parts.append(Picture(report, charts.trace(report)).svg())
        if isinstance(subject, Network):
            parts.append("<h2>Tables and terms</h2>")
            opened = " open" if len(subject.variables) <= 12 else ""
            for name in subject.variables:
                table = networks.distributions(subject, [name]).svg()
                if isinstance(subject.distribution(name), Normal):
                    table += f"<pre>{escape(subject.describe(name))}</pre>"
                parts.append(f"<details{opened}><summary>{escape(name)}</summary>{table}</details>")
        return "\n".join([*parts, "</html>\n"])

    def save(self, path: FilePath) -> None:
        """Write .svg, .png or .html."""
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
