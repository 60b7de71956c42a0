import re
import shutil
import subprocess
import sys

import pytest
from support import ROOT

from voxmine.corpus.settings import parse_settings
from voxmine.corpus.text import parse_toml
from voxmine.features.declare import from_declaration

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", ["commands.md", "features.md", "labels.md", "metadata.md", "models.md", "words.md"])
def test_the_python_examples_run(page, voices, tmp_path):
    folder = shutil.copytree(voices, tmp_path / "work")
    shutil.copy(folder / "00-00.flac", folder / "speech.flac")
    (folder / "example.py").write_text("\n".join(blocks(page, "python")))
    done = subprocess.run([sys.executable, "example.py"], cwd=folder, capture_output=True, text=True, check=False)
    assert (bool(blocks(page, "python")), done.returncode) == (True, 0), done.stderr


def test_the_toml_examples_are_valid():
    assert parse_settings(blocks("corpus.md", "toml")[0].encode(), "example").attributes[1].tolerance == 5
    assert len(parse_settings(b"format = 1\n" + blocks("metadata.md", "toml")[0].encode(), "example").rules) == 2
    assert len(from_declaration("example", parse_toml(blocks("features.md", "toml")[0].encode(), "")).features) == 9


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w/-]+\.md)(?:#([\w-]+))?\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in headings]
