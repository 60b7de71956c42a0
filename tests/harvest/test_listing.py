import pytest

from voxmine.corpus.errors import VoxmineError
from voxmine.harvest.listing import files_at, locate


@pytest.fixture
def tree(tmp_path):
    root = tmp_path / "takes [old]"
    for name in (
        "b.wav",
        "a/1.wav",
        "a/deep/2.flac",
        ".hidden/3.wav",
        "._b.wav",
        "corpus/voxmine.toml",
        "../elsewhere/4.wav",
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    (root / "a" / "loop").symlink_to(root)
    (root / "linked").symlink_to(tmp_path / "elsewhere")
    return root


def names(source):
    return [item.name for item in files_at(locate(source))]


def test_a_folder_lists_its_files_once_in_order_without_hidden_ones_or_corpora(tree):
    assert names(tree) == ["a/1.wav", "a/deep/2.flac", "b.wav", "linked/4.wav"]


def test_a_glob_names_files_within_its_fixed_part(tree, monkeypatch):
    monkeypatch.chdir(tree)
    assert names("a/*.wav") == ["1.wav"]
    assert names("*/*.wav") == ["a/1.wav", "linked/4.wav"]
    assert names("b.wav") == ["b.wav"]


@pytest.mark.parametrize(
    ("source", "message"),
    [("nowhere/*.wav", "no file or folder"), ("https://example.org/a.mp3", "not on this machine")],
)
def test_a_source_that_is_not_there_is_refused(source, message):
    with pytest.raises(VoxmineError, match=message):
        locate(source)
