"""`beliefnet refine`."""

from pathlib import Path
from typing import Annotated

import typer

from beliefnet.cli.common import Json, Seed, model_output, parse_list
from beliefnet.cli.programs import Key, Link, open_facts, save_and_print
from beliefnet.cli.reading import Reader, reads_tables


@reads_tables
def refine(
    program: Annotated[Path, typer.Argument(metavar="PROGRAM", help="The prior program's text.")],
    facts: Annotated[
        list[Path],
        typer.Argument(metavar="FACTS...", help="A database, a folder of tables, or fact files."),
    ],
    source: Reader,
    output: Annotated[
        Path | None, model_output("program", "Where to save the model, as .json.")
    ] = None,
    time: Annotated[
        str | None, typer.Option(metavar="COL,...", help="The time that was given to `learn`.")
    ] = None,
    search: Annotated[
        str, typer.Option(help="hill-climb, exhaustive, or none to keep every influent.")
    ] = "hill-climb",
    score: Annotated[str, typer.Option(help="held-out, cbic or bdeu.")] = "held-out",
    penalty: Annotated[
        float | None, typer.Option(help="Larger keeps fewer influents. For cbic, 1 is plain BIC.")
    ] = None,
    choose_rules: Annotated[
        bool, typer.Option("--choose-rules", help="Try the other rules too, such as Logistic.")
    ] = False,
    pseudo_likelihood: Annotated[
        bool, typer.Option("--pseudo-likelihood", help="Allow cycles, as among citations.")
    ] = False,
    method: Annotated[str, typer.Option(help="em or gradient.")] = "em",
    restarts: Annotated[int | None, typer.Option(min=0, help="How many times to climb.")] = None,
    key: Key = None,
    link: Link = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Learn a first-order program from linked tables, and drop what they do not support."""
    from beliefnet.relational.program import Program

    prior, tables = Program.read(program), open_facts([*map(source, facts)], key, link)
    if search == "none":
        model = prior.fit(tables, method=method, pseudo_likelihood=pseudo_likelihood, seed=seed)
    else:
        model = prior.refine(
            tables,
            time=parse_list(time or ""),
            search=search,
            score=score,
            penalty=penalty,
            choose_rules=choose_rules,
            pseudo_likelihood=pseudo_likelihood,
            method=method,
            restarts=restarts,
            seed=seed,
        )
    save_and_print(model, output, json)
