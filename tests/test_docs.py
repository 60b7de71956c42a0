import os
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


@pytest.mark.parametrize("pages", ["commands export", "features words", "harvesting labels metadata models"])
def test_the_python_examples_run(pages, voices, tmp_path):
    folder = shutil.copytree(voices, tmp_path / "work")
    shutil.copy(folder / "00-00.flac", folder / "speech.flac")
    for page in pages.split():
        (folder / f"{page}.py").write_text("\n".join(blocks(f"{page}.md", "python")))
    script = "import runpy, sys; [runpy.run_path(f'{page}.py', run_name='__main__') for page in sys.argv[1:]]"
    offline = {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    options = {"cwd": folder, "capture_output": True, "text": True, "env": os.environ | offline}
    done = subprocess.run([sys.executable, "-c", script, *pages.split()], check=False, **options)
    assert done.returncode == 0, done.stderr


def test_every_page_with_python_is_run():
    run = " ".join(test_the_python_examples_run.pytestmark[0].args[1]).split()
    assert sorted(run) == [page.stem for page in PAGES[1:] if blocks(page.name, "python")]


def test_the_toml_examples_are_valid():
    assert parse_settings(blocks("corpus.md", "toml")[0].encode(), "example").attributes[1].tolerance == 5
    assert len(parse_settings(b"format = 1\n" + blocks("metadata.md", "toml")[0].encode(), "example").rules) == 2
    assert len(from_declaration("example", parse_toml(blocks("features.md", "toml")[0].encode(), "")).features) == 9


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w/-]+\.md)(?:#([\w-]+))?\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in headings]
