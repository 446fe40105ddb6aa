"""Every guide's examples run from the guide's own text, and every link in the docs resolves."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
GUIDES = sorted((ROOT / "docs" / "guides").glob("*.md"))
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SHELL_SYNTAX = re.compile(r"[|&;<>()$`*?~{}]")


def tokens(text):
    return MarkdownIt("commonmark").enable("table").parse(text)


def plain_commands(script):
    """The arguments of each line, if all are bare `evenhand` commands that need no shell."""
    lines = script.replace("\\\n", " ").splitlines()
    try:
        commands = [words for line in lines if (words := shlex.split(line, comments=True))]
    except ValueError:
        return None
    unquoted = re.sub(r"'[^']*'|\"[^\"$`]*\"|#.*", "", script)
    if SHELL_SYNTAX.search(unquoted) or any(words[0] != "evenhand" for words in commands):
        return None
    return [words[1:] for words in commands]


def run_shell(script, cli):
    # In this process a command skips Python's start and torch's import.
    if (commands := plain_commands(script)) is not None:
        for arguments in commands:
            outcome = cli(*arguments)
            assert outcome.status == 0, f"evenhand {shlex.join(arguments)}\n{outcome.err}"
        return
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-ec", script], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{script}\n{done.stderr}"


def run_guide(text, name, cli):
    """Run the blocks in order, in the current folder."""
    variables = {"__name__": "__main__"}
    for block in tokens(text):
        if block.type != "fence" or not (info := shlex.split(block.info)) or "no-run" in info:
            continue
        if titles := [word.removeprefix("title=") for word in info if word.startswith("title=")]:
            Path(titles[0]).parent.mkdir(parents=True, exist_ok=True)
            Path(titles[0]).write_text(block.content, encoding="utf-8")
        elif info[0] in ("sh", "bash"):
            run_shell(block.content, cli)
        elif info[0] == "python":
            at_its_line = "\n" * (block.map[0] + 1) + block.content
            exec(compile(at_its_line, name, "exec"), variables)


@pytest.mark.parametrize("guide", GUIDES, ids=lambda path: path.stem)
def test_guide_runs(guide, request, tmp_path, monkeypatch, cli):
    text = guide.read_text(encoding="utf-8")
    if re.search(r"(?<![\w/-])data/", text):
        (tmp_path / "data").symlink_to(request.getfixturevalue("shared").resolve() / "data")
    monkeypatch.chdir(tmp_path)
    run_guide(text, str(guide), cli)


@pytest.mark.parametrize(
    "block", ["sh\nevenhand dataset nothing", "sh\nfalse\ntrue", "python\nassert 1 == 2"]
)
def test_a_broken_example_fails_unless_marked(block, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AssertionError):
        run_guide(f"```{block}\n```", "guide.md", cli)
    run_guide("```" + block.replace("\n", " no-run\n", 1) + "\n```", "guide.md", cli)


def anchors(page):
    parsed = tokens(page.read_text(encoding="utf-8"))
    titles = [parsed[at + 1].content for at, one in enumerate(parsed) if one.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def resolves(link, page):
    target = page.parent / unquote(link.path) if link.path else page
    if not target.exists() or not target.resolve().is_relative_to(ROOT.resolve()):
        return False
    return not link.fragment or target.suffix != ".md" or unquote(link.fragment) in anchors(target)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_relative_links_resolve(page):
    links = [
        urlsplit(child.attrs.get("href") or child.attrs["src"])
        for token in tokens(page.read_text(encoding="utf-8"))
        for child in token.children or []
        if child.type in ("link_open", "image")
    ]
    assert [link.geturl() for link in links if not link.scheme and not resolves(link, page)] == []
