"""What the workbench's page may ask to have changed, or to be sent."""

from typing import Literal

from pydantic import Field

from beliefnet.server.requests import Body, Case

Arc = tuple[str, str]


class Reading(Body):
    """The options of `Source`."""

    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    fold_case: bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    weighting: Literal["counts", "survey"] | None = None
    gaps: list[str]


class Recipe(Body):
    """How a table is to be learned from."""

    roles: dict[str, Literal["label", "number", "ignore", "weights"]] = Field(
        default={}, description="For the columns that are not to be read as they look"
    )
    target: str | None = None
    bins: bool = Field(default=False, description="Whether to cut numbers into bins")
    required: list[Arc] = Field(default=[], description="Pairs of a parent and a child")
    forbidden: list[Arc] = Field(default=[])


class Prepare(Body):
    reading: Reading | None = None
    recipe: Recipe


class Learn(Body):
    keep: Literal["nothing", "other arcs", "model"] = Field(
        "nothing", description="Of the present model. With 'model', only its numbers are fitted"
    )


class Edit(Body):
    """A change to one variable. Fields that are left out stay as they are."""

    variable: str
    add: Literal["table", "decision", "utility"] | None = Field(None, description="A new one")
    remove: bool = False
    decide: bool = Field(False, description="Whether to make it a decision that sees its parents")
    name: str | None = None
    states: list[tuple[str, int | None]] | None = Field(
        None, min_length=1, description="Each label, with the place that it had before, if any"
    )
    parents: list[str] | None = None
    rows: dict[int, list[float]] | None = Field(None, description="Of its table, by their places")
    position: tuple[float, float] | None = None


class Travel(Body):
    steps: Literal[-1, 1] = Field(description="Back to undo, and forward to redo")


class Download(Case):
    """The case is for a report or a picture."""

    extension: str = Field(pattern=r"^\.[a-z]{2,8}$")
