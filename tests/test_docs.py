"""The manual's examples run. A page's blocks share a namespace and a scratch folder.

`python` blocks run as they are, `pycon` blocks as doctests, and each `$ beliefnet ...` line of a
`console` block must succeed. `sh` and `text` blocks are not run. A page that mentions
BELIEFNET_DATA in an example needs the reference data.
"""

import doctest
import os
import re
import shlex
from pathlib import Path

import pytest

import beliefnet as bn
from beliefnet.cli.main import COMMANDS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|pycon|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


EXAMPLES = {name_of(page): BLOCK.findall(page.read_text(encoding="utf-8")) for page in PAGES}


@pytest.mark.parametrize("page", [page for page, blocks in EXAMPLES.items() if blocks])
def test_examples_run(page, request, tmp_path, monkeypatch, cli):
    if any("BELIEFNET_DATA" in code for _, code in EXAMPLES[page]):
        monkeypatch.setenv("BELIEFNET_DATA", str(request.getfixturevalue("shared")))
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for language, code in EXAMPLES[page]:
        if language == "python":
            exec(compile(code, page, "exec"), namespace)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(code, namespace, page, page, 0)
            runner = doctest.DocTestRunner(
                verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            )
            complaints = []
            runner.run(test, out=complaints.append, clear_globs=False)
            assert not complaints, "".join(complaints)
            namespace = test.globs
        else:
            for line in re.findall(r"^\$ beliefnet (.*)", code.replace("\\\n", ""), re.MULTILINE):
                outcome = cli(*map(os.path.expandvars, shlex.split(line, comments=True)))
                assert outcome.status == 0, f"{line}\n{outcome.err}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8"))
    for name, anchor in links:
        target = page.parent / (name or page.name)
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_site_lists_every_page():
    listed = (ROOT / "docs/index.md").read_text(encoding="utf-8").splitlines()
    assert {page.stem for page in (ROOT / "docs").glob("*.md")} - {"index", *listed} == set()


def test_the_reference_has_every_name_and_command(cli):
    listed = set(re.findall(r"`(\w+)", (ROOT / "docs/reference.md").read_text(encoding="utf-8")))
    assert {*bn.__all__, *bn.examples.__all__, *COMMANDS} - listed == set()
    assert [name for name in bn.__all__ if not getattr(bn, name).__doc__] == []
    assert [name for name in COMMANDS if cli(name, "--help").status] == []
