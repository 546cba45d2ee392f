"""`beliefnet demo`: the main job, from end to end, on a bundled table."""

from pathlib import Path
from typing import Annotated

from beliefnet.cli.common import model_output


def demo(
    output: Annotated[
        Path | None, model_output("network", "Save the network, to try other commands on it.")
    ] = None,
) -> None:
    """Learn a network from a bundled table with gaps, show it, and answer two questions."""
    from beliefnet.core import text
    from beliefnet.examples.housing import homes
    from beliefnet.network.structure.learning import learn

    table = homes()
    gappy = len(table) - len(table.drop_nulls())
    print(f"A synthetic table of homes sold: {len(table):,} rows, of which {gappy:,} have gaps.\n")
    rows = [["?" if cell is None else str(cell) for cell in row] for row in table.head(5).rows()]
    print(text.columns([table.columns, *rows], indent="  "), flush=True)

    net = learn(table)
    print(f"\nThe network learned from all of its rows:\n\n{net}\n")

    home = {"area": 100, "garden": 0, "age": 60}
    print("A home has 100 square metres and no garden, and is 60 years old. Where is it, and has")
    print("it been renovated?\n")
    print(net.query(["district", "renovated"], home))
    print("\nWhat would it have sold for in the centre, in June 2024?\n")
    print(net.query("price", home | {"district": "centre", "sold": "2024-06-01"}))
    if output:
        net.save(output)
    print("\nNext, with your own table: beliefnet learn DATA.csv -o model.json")
