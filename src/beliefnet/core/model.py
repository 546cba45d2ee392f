"""What every kind of model shares: it is immutable, it is saved as JSON, and it can be drawn."""

import copy
import json
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

from beliefnet.core import files, notebook
from beliefnet.core.errors import FormatError, MissingExtra, ModelError
from beliefnet.core.report import Report
from beliefnet.core.types import Document, FilePath

FORMAT_VERSION = 2


class Immutable:
    """Attributes are set once, through `_set`. `cached_property` still works."""

    def _set(self, **attributes: Any) -> None:
        self.__dict__.update(attributes)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a {type(self).__name__} is immutable; build a new one")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)


def register_kind(cls: Any, kinds: dict[str, Any]) -> None:
    """Note the `kind` that a class declares, by which a saved model finds it again."""
    if "kind" not in vars(cls):
        return
    known = kinds.get(cls.kind, cls)
    if repr(known) != repr(cls):  # a notebook may define one class twice
        raise ModelError(f"the kind {cls.kind!r} already belongs to {known.__name__}")
    kinds[cls.kind] = cls


class Drawable:
    """Shown as a picture by notebooks, when the `viz` extra is installed."""

    def _repr_svg_(self) -> str | None:
        try:
            return notebook.svg(self)
        except MissingExtra:
            return None


class Model(Immutable, Drawable, ABC):
    """A model of any kind. `str(model)` describes it for people."""

    kind: ClassVar[str]
    report: Report | None = None
    """How the model was learned; None for one that was written down."""

    @abstractmethod
    def to_dict(self) -> Document:
        """The model's own part of the JSON file."""

    @classmethod
    @abstractmethod
    def from_dict(cls, document: Document) -> Self: ...

    def with_report(self, report: Report | None) -> Self:
        twin = copy.copy(self)
        twin._set(report=report)
        return twin

    def save(self, path: FilePath) -> None:
        """Write the model as .json or .json.gz, which `load` reads back whole."""
        if files.extension(path) != ".json":
            raise FormatError(f"cannot write {path}: a {self.kind} is saved as .json")
        head = {"format": "beliefnet", "version": FORMAT_VERSION, "kind": self.kind}
        report = {"report": self.report.to_dict()} if self.report else {}
        text = json.dumps(head | self.to_dict() | report, ensure_ascii=False, allow_nan=False)
        files.write_text(path, text + "\n")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(self.kind)
