"""Learned numbers for people: as comments in the program's text, and as a frame."""

import numpy as np
import polars as pl

from beliefnet.core import arrays, text
from beliefnet.core.variable import Variable
from beliefnet.data.columns.decoding import probability_frame
from beliefnet.relational.syntax import NOISY_OR, WEIGHTED_MEAN, Block, Statement
from beliefnet.relational.tables import Parameters, SharedTable

_ROWS, _STATES = 8, 3  # shown of each table


def frame(statement: Statement, variable: Variable, table: SharedTable) -> pl.DataFrame:
    height = len(table.uses)
    arrays.check_table_size(variable.name, (height, len(variable.states)))
    keys = (values.alias(n) for n, values in zip(statement.influents, table.keys))
    rows = np.ascontiguousarray(table.dense(np.arange(height)).T)
    return pl.DataFrame([*keys, *probability_frame([variable], rows)])


def annotated(block: Block, parameters: Parameters) -> str:
    lines, states = [f"{block.rule} {{"], parameters.variable.states
    for index, (statement, table) in enumerate(zip(block.statements, parameters.tables)):
        lines.append(f"  {statement}")
        if block.rule == WEIGHTED_MEAN:
            lines.append(f"    # weight {parameters.weights[index]:.3f}")
        if statement.copies:
            lines.append(f"    # copies with probability {table.own[0, 0]:.3f}")
            continue
        height, rows = len(table.uses), []
        for row, chances in enumerate(table.dense(np.arange(min(height, _ROWS)))):
            values = (it[row] or "?" for it in table.keys)
            best = [1] if block.noisy else np.argsort(-chances, kind="stable")[:_STATES].tolist()
            given = [f"{name}={value}" for name, value in zip(statement.influents, values)]
            rows.append([*given, "->", *(f"{states[k]} {chances[k]:.3g}" for k in best)])
        lines.append(text.columns(rows, "    # ") or "    # had no instance to learn from")
        lines += [f"    # and {height - _ROWS:,} more rows"] * (height > _ROWS)
    lines += [f"  # leak {parameters.weights[-1]:.3g}"] * (block.rule == NOISY_OR)
    return "\n".join([*lines, "}"])
