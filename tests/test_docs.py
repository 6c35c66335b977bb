"""The manual's code runs, its links lead somewhere, and the API reference builds."""

import inspect
import re
import runpy
import subprocess
import sys
import textwrap
from functools import cached_property
from pathlib import Path

import pytest
from figures import shown  # noqa: F401

from blocktap import blocks, graphs, identifiers

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "examples" / "README.md"]
PACKAGES = [blocks, graphs, identifiers]
DESCRIBED_BY_BLOCK = {"partials", "advance_partials"}  # optional methods, which Block does not define
FENCE = re.compile(r"^ *```(\w*)[^\n]*\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


def page_name(page):
    return page.relative_to(ROOT).as_posix()


def script_of(text):
    """A page's Python blocks, each at its own line number, so that a traceback points into the page."""
    script = ""
    for fence in FENCE.finditer(text):
        if fence[1] in ("python", "py"):
            script += "\n" * (text.count("\n", 0, fence.start(2)) - script.count("\n")) + textwrap.dedent(fence[2])
    return script


def test_blocks_are_found_and_keep_their_line_numbers():
    page = "Text\n```python\na = 1\n```\n```sh\nls\n```\n- Item\n  ```python\n  b = a\n  ```\n"
    assert script_of(page) == "\n\na = 1\n" + "\n" * 6 + "b = a\n"


@pytest.mark.parametrize("page", [page for page in PAGES if script_of(page.read_text("utf-8"))], ids=page_name)
def test_code_blocks_run_in_order(page, tmp_path, monkeypatch):
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text(script_of(page.read_text("utf-8")), "utf-8")
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(str(script), run_name="__main__")
    assert any(not name.startswith("__") for name in names)


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_to_files(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text("utf-8")))
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def undocumented(name, value):
    if not (value.__doc__ or "").strip():
        yield name
    for owner in value.__mro__ if inspect.isclass(value) else ():
        for key, member in vars(owner).items() if owner.__module__.startswith("blocktap.") else ():
            is_code = inspect.isfunction(member) or isinstance(
                member, property | cached_property | classmethod | staticmethod
            )
            inherited = (getattr(base, key).__doc__ for base in value.__mro__ if hasattr(base, key))
            if is_code and not key.startswith("_") and key not in DESCRIBED_BY_BLOCK and not any(inherited):
                yield f"{owner.__name__}.{key}"


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.__name__)
def test_every_public_name_has_a_docstring(package):
    assert {found for name in package.__all__ for found in undocumented(name, getattr(package, name))} == set()


def test_the_reference_builds_with_the_documented_command_and_lists_every_public_name(tmp_path):
    (command,) = re.findall(r"^pdoc .*", (ROOT / "docs" / "reference.md").read_text("utf-8"), re.MULTILINE)
    subprocess.run([sys.executable, "-m", *command.split()], cwd=tmp_path, check=True)
    for package in PACKAGES:
        page = (tmp_path / "site" / f"{package.__name__.replace('.', '/')}.html").read_text("utf-8")
        assert [name for name in package.__all__ if f'id="{name}"' not in page] == []
