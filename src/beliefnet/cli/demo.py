"""`beliefnet demo`: the main job, from end to end, on a bundled table."""

from pathlib import Path
from typing import Annotated

from beliefnet.cli.common import model_output


def demo(
    output: Annotated[
        Path | None, model_output("network", "Save the network, to try other commands on it.")
    ] = None,
) -> None:
    """Learn a network from a bundled table with gaps, show it, and answer a question."""
    from beliefnet.core import text
    from beliefnet.data.tables import read_table
    from beliefnet.examples.networks import everyday_table
    from beliefnet.network.structure.learning import learn

    table = read_table(everyday_table())
    gappy = len(table) - len(table.drop_nulls())
    print(f"A synthetic table of outings: {len(table):,} rows, of which {gappy:,} have gaps.\n")
    rows = [["?" if cell is None else cell for cell in row] for row in table.head(5).rows()]
    print(text.columns([table.columns, *rows], indent="  "), flush=True)

    net = learn(table)
    print(f"\nThe network learned from all of its rows:\n\n{net}\n")

    given = {"weather": "rain", "company": "friends", "person": "student"}
    print("A student is out with friends in the rain. Where to, and how?\n")
    print(net.query(["outing", "transport"], given))
    if output:
        net.save(output)
    print("\nNext, with your own table: beliefnet learn DATA.csv -o model.json")
