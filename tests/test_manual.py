"""The manual's links resolve, and it names every config key and option."""

import re
from pathlib import Path

import click
import pytest

from toolmend.cli import main
from toolmend.settings.config import Provider, Server, ToolRules
from toolmend.settings.profiles import ModelSettings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```.*?^```$", re.MULTILINE | re.DOTALL)


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page):
    """Those that GitHub gives the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        if "://" in link:
            continue
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    assert broken_links(page) == []


def test_a_missing_file_or_anchor_is_found(tmp_path):
    (tmp_path / "b.md").write_text("## Ollama's `api`\n\n```sh\n# comment\n```\n")
    page = tmp_path / "a.md"
    page.write_text(
        "# Top\n\n[a](#top), [`b`](b.md#ollamas-api), [c](https://example.com), `[d](code)`\n"
        "[e](gone.md), ![f](gone.png), [g](#gone), [h](b.md#top), [i](b.md#comment)\n"
    )
    assert broken_links(page) == ["gone.md", "gone.png", "#gone", "b.md#top", "b.md#comment"]


def test_every_config_key_and_option_has_a_row():
    text = prose(ROOT / "docs/config.md") + prose(ROOT / "docs/operating.md")
    first_cells = " ".join(re.findall(r"^\|([^|]+)\|", text, re.MULTILINE))
    tables = (Server, Provider, ModelSettings, ToolRules)
    names = {*main.commands, *(key for table in tables for key in table.__struct_fields__)}
    for command in main.commands.values():
        names.update(each.opts[0] for each in command.params if isinstance(each, click.Option))
    assert names - set(re.findall(r"`([\w-]+)", first_cells)) == set()
