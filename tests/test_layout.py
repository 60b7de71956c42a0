import ast
import shutil
import subprocess
import sys
import zipfile

import pytest
from support import ROOT

BELOW = {"corpus", "harvest", "features", "learning"}
MAY_IMPORT = {
    "corpus": set(),
    "harvest": {"corpus"},
    "features": {"corpus"},
    "learning": {"corpus"},
    "stages": BELOW,
    "cluster": {"corpus", "stages"},
    "app": BELOW | {"stages", "cluster"},
}


def imports(folder):
    """The level and the first name of each import."""
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", None)
                for name in [module] if module else [alias.name for alias in node.names]:
                    yield getattr(node, "level", 0), name.partition(".")[0]


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_what_it_may(folder):
    found = set(imports(folder))
    assert {name for level, name in found if level == 2} <= MAY_IMPORT[folder]
    outside = {name for level, name in found if level == 0}
    assert not outside & {"voxmine", "pickle", "opensmile", "faiss"}
    assert folder in ("corpus", "features", "learning") or not outside & {"torch", "transformers"}
    assert folder == "cluster" or not outside & {"dask", "distributed", "cloudpickle"}


def test_the_wheel_holds_every_source_file_and_no_other(tmp_path):
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    for folder in [*MAY_IMPORT, "tests"]:
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "."], cwd=tmp_path, check=True)
    held = {name for name in zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist() if ".dist-info/" not in name}
    sources = (path for folder in MAY_IMPORT for path in (tmp_path / folder).rglob("*") if path.is_file())
    assert held == {f"voxmine/{path.relative_to(tmp_path)}" for path in sources}
