import numpy as np
from support import command, truth_of, write_table

from voxmine import stages

MARKUP = "</script><img src=x onerror=alert(1)>"


def test_the_report_stands_alone_plays_clips_and_keeps_markup_as_text(voices, tmp_path, page):
    truth = truth_of(voices)
    (tmp_path / "<img src=x>.wav").write_bytes(b"")
    listing = [*truth[["file", "speaker", "gender"]].to_dict("records"), {"file": "<img src=x>.wav"}]
    table = write_table(tmp_path / "t.csv", [row | {"licence": MARKUP, "title": MARKUP} for row in listing])
    oracle = write_table(tmp_path / "o.csv", truth[["file"]].assign(emotion=truth.emotion.replace("sad", MARKUP)))
    stages.run(corpus := tmp_path / "corpus", table, attributes=["emotion", "gender"], oracle=oracle, budget=60, size=4)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto((corpus / "report.html").as_uri())
    text = page.inner_text("body")
    titles = "Speech by source", "empty", "Labels by origin", "Learning curve", "Calibration", "by subgroup", "Raters"
    assert [part for part in (*titles, MARKUP, "On held-out speakers", "chosen actively") if part not in text] == []
    page.locator("circle[role]").last.click()
    page.wait_for_function("() => player.currentTime > 0")
    assert (page.locator("img").count(), page.evaluate("document.documentElement.scrollWidth")) == (0, 360)
    assert [url for url in requests if not url.startswith("data:")] == [page.url]

    command("report", corpus, "--no-audio", "-o", "quiet.html", cwd=tmp_path)
    assert '"sounds": {}' in (tmp_path / "quiet.html").read_text()
    stages.forget(corpus, speakers="00")
    assert not (corpus / "report.html").exists()


def test_shuffled_labels_are_reported_at_chance(corpus, voices, tmp_path):
    truth = truth_of(voices)
    shuffled = truth[["file"]].assign(emotion=np.random.default_rng(0).permutation(truth.emotion))
    stages.import_labels(corpus, write_table(tmp_path / "t.csv", shuffled))
    stages.grow(corpus)
    stages.report(corpus, audio=False)
    right = (corpus / "report.html").read_text().partition("%</b><span>Right")[0].rpartition("<b>")[2]
    assert int(right) < 40


def test_a_corpus_that_is_only_harvested_has_a_report(voices, tmp_path):
    stages.harvest(tmp_path / "corpus", voices / "00-00.flac")
    stages.report(tmp_path / "corpus")
    assert "No clips yet" in (tmp_path / "corpus/report.html").read_text()
