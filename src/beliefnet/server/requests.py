"""What a client may send. These classes check it, and document it in the OpenAPI schema."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Value = bool | int | float | str
Findings = dict[str, Value | list[Value] | None]

MOST_ROWS = 10_000
MOST_FINDINGS = 3_000


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class WithEvidence(Body):
    given: Findings | None = Field(
        None,
        description="A state or a list of states; a number, an ISO date, or 'LOW..HIGH'",
    )


class WithInterventions(WithEvidence):
    do: dict[str, Value] | None = Field(None, description="Interventions")


class Query(WithInterventions):
    targets: list[str] | None = Field(None, description="By default, every variable")
    likelihood: dict[str, list[float] | dict[str, float]] | None = Field(
        None, description="A weight for each state, in order or by label"
    )
    method: Literal[
        "auto",
        "junction-tree",
        "belief-propagation",
        "likelihood-weighting",
        "gibbs",
        "importance-sampling",
    ] = "auto"
    samples: int | None = Field(None, ge=1, description="By default 10,000; with numbers, enough")
    seed: int = Field(0, ge=0)
    interval: float | None = Field(None, gt=0, lt=1, description="The level of intervals")
    histograms: bool = Field(False, description="Whether to add bars to draw for each number")


class Predict(Body):
    rows: list[dict[str, Value | None]] = Field(
        max_length=MOST_ROWS, description="An absent or null value is a gap"
    )
    targets: list[str] | None = Field(None, description="Their own values are not evidence")
    interval: float = Field(0.9, gt=0, lt=1, description="The probability of a number's interval")


class Recommend(WithEvidence):
    options: list[str] | str = Field(description="The variable or variables whose states to rank")
    outcome: Findings | str = Field(
        description="The wanted state or states; for a number, a range, 'high' or 'low'. With "
        "`utilities` by state, the name of their variable"
    )
    by: Literal["auto", "intervention", "conditioning"] = "auto"
    utilities: float | dict[str, float] | None = Field(
        None, description="The worth of the outcome, or of each of its states"
    )
    costs: dict[str, float] | None = Field(None, description="Of some options")
    interval: float | None = Field(None, gt=0, lt=1, description="The level of intervals")
    top: int = Field(10, ge=1, le=10_000)


class Questions(WithInterventions):
    target: str
    among: list[str] | None = Field(None, description="The variables that can be asked")
    top: int = Field(10, ge=1, le=10_000)


class Explain(WithInterventions):
    target: str
    state: Value | None = Field(
        None, description="By default, the most probable, or a number's mean"
    )
    top: int = Field(10, ge=1, le=1_000)


class Finding(Body):
    variable: str
    values: list[str] = Field(min_length=1, description="The allowed states, or one value")
    forced: bool = Field(False, description="Whether it is set by intervention, and not observed")


class Situation(Body):
    findings: list[Finding] = Field(
        [], max_length=MOST_FINDINGS, description="The oldest first. A variable's last one counts"
    )


class Case(Situation):
    interval: float | None = Field(None, gt=0, lt=1, description="The level of intervals")


class Curve(Situation):
    target: str
    state: str | None = Field(None, description="For a label. A number's mean needs none")
    along: str = Field(description="The variable whose values are tried")
    forced: bool = Field(False, description="Whether they are set by intervention")
