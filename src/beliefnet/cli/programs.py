"""The parts of `learn`, `predict` and `explain` that work on linked tables."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from beliefnet.cli.common import Texts, flag_of, note, parse_list, print_json, specified, split_pair
from beliefnet.core.errors import BeliefnetError, listing

if TYPE_CHECKING:
    import polars as pl

    from beliefnet.data.source import Source
    from beliefnet.relational.facts.tables import Facts
    from beliefnet.relational.program import Program


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Linked tables")


Key = Annotated[Texts, _option("TABLE=COL,...", "A table's key, if it is not found.")]
Link = Annotated[Texts, _option("TABLE.COL=TABLE", "The table that a column refers to, likewise.")]

_TAKEN = {"target", "ignore", "time", "key", "link", "seed", "max_iter"}


def is_linked(data: Path, target: str | None) -> bool:
    """Whether DATA is a database, or a folder in which the target starts with a file's name."""
    from beliefnet.relational.facts.sqlite import is_database

    if not data.is_dir():
        return is_database(data)
    table, dot, _ = (target or "").partition(".")
    return bool(dot) and any(path.name.startswith(table + dot) for path in data.iterdir())


def open_facts(sources: list["Source"], key: Texts, link: Texts) -> "Facts":
    from beliefnet.relational.facts.tables import Facts

    pairs = (split_pair(pair, ()) for pair in key or [])
    keys = {table: parse_list(columns) for table, columns in pairs}
    return Facts(sources, keys=keys, links=dict(split_pair(pair, ()) for pair in link or []))


def learn_program(
    data: "Source", options: dict[str, Any], output: Path | None, json: bool
) -> "Program":
    """Learn, save and print a program. `options` has all those of `learn`."""
    from beliefnet.formats import check_holds
    from beliefnet.relational.program import Program

    given = specified(options)
    if unused := given.keys() - _TAKEN:
        raise BeliefnetError(f"{flag_of(min(unused))} does not apply to linked tables")
    if output:
        check_holds(output, Program.kind)
    facts = open_facts([data], given.get("key"), given.get("link"))
    if "target" not in given:
        raise BeliefnetError(
            f"name the column to predict with --target TABLE.COL; the tables are {listing(facts)}"
        )
    time, ignore = parse_list(given.get("time", "")), given.get("ignore")
    program = Program.learn(facts, given["target"], time=time, ignore=ignore, seed=given["seed"])
    save_and_print(program, output, json)
    return program


def save_and_print(program: "Program", output: Path | None, json: bool) -> None:
    if output:
        program.save(output)
    assert program.report is not None
    if json:
        influents = [statement.influents for statement in program.statements]
        text = program.to_dict()["text"]
        print_json({"text": text, "influents": influents, "report": program.report.to_dict()})
    else:
        note(program.report)
        print(program)
    note(f"saved {output}" if output else "the program was not saved; name a file with -o")


def predict_linked(
    program: Any,
    data: "Source",
    targets: Texts,
    interval: float | None,
    top: int | None,
    keep: Texts,
) -> "pl.DataFrame":
    """The key of each row whose target is unknown, and its probabilities, best values or mean."""
    from beliefnet.relational.facts.tables import Facts

    facts, name = Facts(data), program.targets[0]
    if top:
        if targets and len(targets) > 1:
            raise BeliefnetError("--top ranks the values of one --target")
        result = program.rank(facts, targets[0] if targets else None, top, keep=keep)
    elif program.parameters and program.parameters[0].variable.numeric:
        result = program.predict(facts, targets, keep=keep).rename({name: f"{name}_predicted"})
    else:
        result = program.predict_proba(facts, targets, keep=keep)
    if interval is not None:
        result = result.hstack(program.predict_interval(facts, targets, interval)[:, -2:])
    if result.is_empty():
        note(f"no {name!r} is unknown, so there is nothing to predict; `evaluate` checks the known")
    return result


def explain_linked(
    program: "Program", data: "Source", key: list[str], state: str | None, json: bool
) -> None:
    if not key:
        raise BeliefnetError("a program explains one row: `beliefnet explain MODEL DATA KEY`")
    explanation = program.explain(data, key[0] if len(key) == 1 else tuple(key), state)
    if json:
        print_json(asdict(explanation))
    else:
        print(explanation)
