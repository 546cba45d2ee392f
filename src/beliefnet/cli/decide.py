"""`beliefnet decide`: the best policies for an influence diagram."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from beliefnet.cli.common import (
    Given,
    Json,
    ModelPath,
    Plot,
    note,
    parse_given,
    print_json,
    save_plot,
    split_pair,
    writable,
)
from beliefnet.core.errors import BeliefnetError


def decide(
    model: ModelPath,
    decision: Annotated[
        str | None,
        Argument(metavar="[DECISION]", help="Show only its policy; or observe just before it."),
    ] = None,
    given: Given = None,
    likelihood: Annotated[
        list[str] | None, Option(metavar="VAR=W,W,...", help="A weight for each state, in order.")
    ] = None,
    forgetting: Annotated[
        bool, Option("--forgetting", help="A decision sees its parents alone (a LIMID).")
    ] = False,
    information: Annotated[
        bool, Option("--information", help="What observing each chance node would be worth.")
    ] = False,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Save DECISION's policy as a table.", callback=writable),
    ] = None,
    network: Annotated[
        Path | None, Option(metavar="FILE", help="Save the plan as a network.", callback=writable)
    ] = None,
    plot: Plot = None,
    memory: Annotated[str, Option(help="The budget for solving.")] = "2GB",
    json: Json = False,
) -> None:
    """Find what to choose in an influence diagram, and the expected utility of each option."""
    from beliefnet.decisions.diagram import InfluenceDiagram
    from beliefnet.storage import load

    if output and not decision:
        raise BeliefnetError("--output saves one policy; name its DECISION")
    if information and (output or network or plot):
        raise BeliefnetError("--information takes none of --output, --network and --plot")
    diagram = load(model)
    if not isinstance(diagram, InfluenceDiagram):
        raise BeliefnetError(
            f"{model} holds a model of kind {diagram.kind!r}, with no decisions or utilities; to "
            "rank the options of one choice in a network, use `beliefnet recommend`"
        )
    weights = (split_pair(pair, diagram.variables) for pair in likelihood or [])
    options: dict[str, Any] = {
        "given": parse_given(given, diagram.variables),
        "likelihood": {name: numbers.split(",") for name, numbers in weights},
        "forgetting": forgetting or None,
        "memory": memory,
    }
    result: Any
    if information:
        result = diagram.value_of_information(decision=decision, **options)
    else:
        plan = diagram.solve(**options)
        if decision and not plan.exact:
            note("note: this is the best policy found, and is not proved best")
        result = plan.policy[decision] if decision else plan
        save_plot(plan, plot)
        if network:
            plan.network.save(network)
    if output:
        from beliefnet.data.files.writing import write_table

        write_table(result.to_frame(), output)
    elif json:
        print_json(result.to_dict())
    else:
        print(result)
