"""Graphviz's DOT: the graph alone, for drawing."""

from itertools import combinations

from beliefnet.core.text import plain
from beliefnet.formats.builder import Directed
from beliefnet.graphical.influence import Diagram
from beliefnet.graphical.markov import MarkovField

_SHAPES = {"decision": ", shape=box", "utility": ", shape=diamond"}


def quote(text: object) -> str:
    """A DOT string that Graphviz draws as this very text, with a line for each of its lines."""
    lines = (plain(line).replace("\\", "\\\\") for line in str(text).split("\n"))
    return '"' + "\\n".join(lines).replace('"', '\\"').replace("&", "&amp;") + '"'


def write(model: Directed | MarkovField) -> str:
    if isinstance(model, Directed):
        pairs = list(model.arcs)
        head, link = f"digraph {quote(model.name)}", "->"
    else:
        scopes = (sorted(factor.variables, key=model.index) for factor in model.factors)
        pairs = list(dict.fromkeys(pair for scope in scopes for pair in combinations(scope, 2)))
        head, link = "graph", "--"
    lines = [f"{head} {{"]
    for variable in model.domain:
        label = f"label={quote(variable.title or variable.name)}"
        if isinstance(model, Diagram):
            label += _SHAPES.get(model.node(variable.name).kind, "")
        if variable.position:
            x, y = variable.position
            label += f', pos="{x:g},{0 - y:g}"'  # Graphviz's y axis points up
        lines.append(f"  {quote(variable.name)} [{label}];")
    lines += [f"  {quote(tail)} {link} {quote(tip)};" for tail, tip in pairs]
    return "\n".join([*lines, "}\n"])
