"""Builds the manual as a site: `sphinx-build docs site`.

Two pages of the reference are filled in here, from the docstrings and from `--help`. A member of
a class is public, and so is listed, if the manual names it.
"""

import inspect
import io
import re
import typing
from contextlib import redirect_stdout
from pathlib import Path

import beliefnet as bn
from beliefnet.cli.main import COMMANDS, run

project = "beliefnet"
release = bn.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
default_role = "code"
add_module_names = False
autodoc_member_order = "groupwise"
autodoc_typehints_format = "short"
python_use_unqualified_type_names = True
maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"

MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in Path(__file__).parent.rglob("*.md"))
NAMED = set(re.findall(r"[.`]([a-z]\w*)", MANUAL))


def members(cls):
    """Methods, properties and fields, whether its own or inherited from our other classes."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("beliefnet.")]
    names = {name for base in ours for name in [*vars(base), *inspect.get_annotations(base)]}
    return sorted(names & NAMED)


def classes_in(annotation):
    if inspect.isclass(annotation) and annotation.__module__.startswith("beliefnet."):
        yield annotation
    for inner in typing.get_args(annotation):
        yield from classes_in(inner)


def results_of(thing):
    """The classes that a function, or the methods of a class, give back."""
    functions = [thing]
    if inspect.isclass(thing):
        functions = [getattr(thing, name, None) for name in members(thing)]
    for function in filter(inspect.isroutine, functions):
        yield from classes_in(getattr(function, "__annotations__", {}).get("return"))


def directive(path, thing):
    if not inspect.isclass(thing):
        return f".. autofunction:: {path}\n"
    lines = [f".. autoclass:: {path}"]
    if names := members(thing):
        lines += [f"   :members: {', '.join(names)}", "   :undoc-members:"]
    return "\n".join(lines) + "\n"


def python_reference():
    public = {f"beliefnet.{name}": getattr(bn, name) for name in bn.__all__ if name != "examples"}
    errors = {
        path: thing
        for path, thing in public.items()
        if inspect.isclass(thing) and issubclass(thing, Exception)
    }
    found = list(public.values())
    for thing in found:
        found += [cls for cls in dict.fromkeys(results_of(thing)) if cls not in found]
    results = sorted(found[len(public) :], key=lambda cls: (cls.__name__, cls.__module__))
    sections = {
        "Functions": {path: thing for path, thing in public.items() if not inspect.isclass(thing)},
        "Classes": {
            path: thing
            for path, thing in public.items()
            if inspect.isclass(thing) and path not in errors
        },
        "Results": {f"{cls.__module__}.{cls.__name__}": cls for cls in results},
        "Errors": errors,
        "Examples": {
            f"beliefnet.examples.{name}": getattr(bn.examples, name) for name in bn.examples.__all__
        },
    }
    for title, things in sections.items():
        directives = "\n".join(directive(path, thing) for path, thing in things.items())
        yield f"## {title}\n\n```{{eval-rst}}\n{directives}```"


def command_reference():
    for name in COMMANDS:
        with redirect_stdout(io.StringIO()) as printed:
            run([name, "--help"])
        yield f"## {name}\n\n```text\n{printed.getvalue().strip()}\n```"


GENERATED = {"reference/python": python_reference, "reference/commands": command_reference}


def fill_in(app, page, source):
    if page in GENERATED:
        source[0] = "\n\n".join([source[0], *GENERATED[page]()])


def setup(app):
    app.connect("source-read", fill_in)
