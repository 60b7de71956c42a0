"""The labelling page, in a browser and over HTTP."""

import contextlib
import functools
import hashlib
import io
import json
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import HTTPServer, SimpleHTTPRequestHandler
from unittest import mock

import httpx
import pytest
import soundfile
from support import VOXMINE, command, patched, rows_of, truth_of, until, write_table

from voxmine import stages
from voxmine.corpus.corpus import Corpus
from voxmine.corpus.errors import VoxmineError
from voxmine.corpus.votes import journal

EMOTION = "--attribute=emotion:clip:class:angry,happy,neutral,sad"


@pytest.fixture(autouse=True)
def _trainer_at_full_priority(tmp_path_factory, monkeypatch):
    """Other tests keep every core busy, and would starve it."""
    environment = patched(tmp_path_factory.mktemp("priority"), "import os; os.nice = lambda increment: 0")
    monkeypatch.setenv("PYTHONPATH", environment["PYTHONPATH"])


@contextlib.contextmanager
def serving(corpus, *words):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([VOXMINE, "annotate", corpus, "--port=0", *words], **pipes) as server:
        try:
            server.link = server.stdout.readline().strip()
            assert server.link, server.stderr.read()
            yield server
        finally:
            server.send_signal(signal.SIGINT)
            said = server.communicate(timeout=60)[1]
    assert (server.returncode in (0, -signal.SIGKILL), "Traceback" in said, "fail" in said) == (True, False, False), (
        said
    )


def heard(sound):
    return hashlib.sha256(soundfile.read(sound, dtype="int16")[0].tobytes()).hexdigest()


@pytest.fixture(scope="module")
def ears(voices):
    """What a simulated rater hears in a clip's audio: its row of the truth."""
    rows = {heard(row.file): row for row in truth_of(voices).itertuples()}
    return lambda sound: rows[heard(io.BytesIO(sound))]


class Rater:
    def __init__(self, server, name):
        address, _, token = server.link.partition("#")
        self.name, self.http = (
            name,
            httpx.Client(base_url=address, headers={"X-Voxmine-Token": token or "none"}, timeout=60),
        )

    def post(self, action, **fields):
        return self.http.post(f"api/{action}", json={"rater": self.name} | fields)

    def answer(self, ears, say=lambda row: row.emotion, afresh=False):
        """Returns the row that was heard, or None if there is no question."""
        if not (question := self.post("next", afresh=afresh).json().get("question")):
            return None
        row = ears(self.post("audio", question=question["id"]).content)
        self.post("answer", question=question["id"], value=say(row)).raise_for_status()
        return row


class Tab:
    def __init__(self, page, link, ears):
        self.page, self.ears, self.sounds, self.requests = page, ears, {}, []
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("response", self._note)
        page.goto(link)
        page.fill("#name", "<i>Rater</i> 1")
        page.keyboard.press("Enter")
        page.wait_for_selector("#asking[data-question]")

    def _note(self, response):
        if response.url.endswith("audio"):
            self.sounds[response.request.post_data_json["question"]] = response

    @property
    def question(self):
        return self.page.get_attribute("#asking", "data-question")

    @property
    def row(self):
        return self.ears(self.sounds[self.question].body())

    def press(self, *keys):
        """Returns the row of the clip that the keys were about."""
        question, row = self.question, self.row
        for key in keys:
            self.page.keyboard.press(key)
        self.page.wait_for_selector(f"#asking:not([data-question='{question}'])")
        self.page.wait_for_function("() => !turning && !unsaved")
        return row


def test_clips_are_labelled_in_a_browser_and_found_in_the_export(corpus, page, ears):
    with serving(corpus, EMOTION) as server:
        tab, keys = Tab(page, server.link, ears), {"angry": "1", "happy": "2", "neutral": "3", "sad": "4"}
        page.wait_for_function("() => player.currentTime > 0")
        assert page.evaluate("$('wave').getContext('2d').getImageData(0, 0, 600, 100).data.some(Boolean)")
        answered = [tab.press(keys[tab.row.emotion]) for _ in range(6)]
        mistaken = tab.press("1" if tab.row.emotion != "angry" else "2")
        tab.press("u")
        answered.append(tab.press(keys[tab.row.emotion]))
        skipped, noise, several = (tab.press(key) for key in "snv")
        assert (answered[-1], page.inner_text("#counts")) == (mistaken, "<i>Rater</i> 1: 7 saved · 7 of 200 in all")
        assert all(url.startswith((server.link, "blob:", "data:")) for url in tab.requests)
    rows = rows_of(corpus).set_index("source")
    assert rows.emotion[rows.emotion_origin == "human"].to_dict() == {row.name: row.emotion for row in answered}
    assert (noise.name in rows.index, skipped.name in rows.index) == (False, True)
    assert list(rows.index[rows.several_speakers]) == [several.name]


@pytest.mark.parametrize(
    ("declared", "keys", "expected"),
    [
        ("manner:clip:tags:<b>loud</b>,=fast,slow", ["1", "2", "3", "3", "Enter"], ["<b>loud</b>", "=fast"]),
        ("arousal:clip:number:1,5", ["3", ".", "5", "Enter"], 3.5),
    ],
)
def test_tags_and_numbers(corpus, page, ears, declared, keys, expected):
    with serving(corpus, "--attribute", declared) as server:
        row = Tab(page, server.link, ears).press(*keys)
        assert page.locator("main b").count() == 0
    rows = rows_of(corpus).set_index("source")
    assert (
        rows[declared.partition(":")[0]].map(lambda cell: cell.tolist() if hasattr(cell, "tolist") else cell)[row.name]
        == expected
    )


def test_a_phone_needs_the_token_and_can_name_a_class(corpus, page, ears, monkeypatch):
    monkeypatch.setenv("VOXMINE_TOKEN", "a-long/enough+token")
    page.set_viewport_size({"width": 340, "height": 640})
    with serving(corpus, "--attribute=accent") as server:
        assert Rater(type("Bare", (), {"link": server.link.partition("#")[0]}), "a").post("next").status_code == 403
        tab = Tab(page, server.link, ears)
        page.fill("#typed", "Welsh")
        first = tab.press("Enter")
        second = tab.press("1")
        assert (page.evaluate("document.documentElement.scrollWidth"), "#" in page.url) == (340, False)
    rows = rows_of(corpus)
    assert set(rows.speaker[rows.accent_origin.isin(["human", "speaker"])]) == {first.speaker, second.speaker}


def test_another_site_can_neither_post_answers_nor_read_audio(corpus, page, tmp_path):
    (tmp_path / "index.html").write_text("elsewhere")
    other = HTTPServer(("127.0.0.1", 0), lambda *request: SimpleHTTPRequestHandler(*request, directory=tmp_path))
    threading.Thread(target=other.serve_forever, daemon=True).start()
    with serving(corpus, EMOTION) as server:
        rater = Rater(server, "a")
        body = {"rater": "a", "question": rater.post("next").json()["question"]["id"], "value": "sad"}
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        script = """([url, body]) => Promise.all([{mode: "no-cors"}, {}, {headers: {"X-Voxmine-Token": "none"}}].map(
            options => fetch(url, {method: "POST", body, ...options}).then(reply => reply.text(), () => "")))"""
        for action in ("audio", "answer"):
            assert page.evaluate(script, [f"{server.link}api/{action}", json.dumps(body)]) == [""] * 3
            assert rater.http.post(f"api/{action}", json=body, headers={"Host": "rebound.example"}).status_code == 403
        assert rater.post("audio", question="../../voxmine.toml").status_code == 409
        assert rater.http.get("..%2fserver.py").status_code == 404
        assert rater.post("answer", question=body["question"], value="bored").status_code == 400
    other.shutdown()
    assert len(journal(Corpus(corpus).store)) == 0


def test_every_acknowledged_answer_survives_a_kill(corpus, ears):
    acknowledged = []

    def work(rater):
        with contextlib.suppress(httpx.TransportError):
            while row := rater.answer(ears):
                acknowledged.append((rater.name, row.emotion))
                if len(acknowledged) >= 60:
                    server.kill()

    with serving(corpus, EMOTION) as server, ThreadPoolExecutor(6) as pool:
        list(pool.map(work, [Rater(server, name) for name in "abcdef"]))
    stored = [(vote["voter"], vote["value"]) for vote in journal(Corpus(corpus).store).to_pylist()]
    assert len(acknowledged) >= 60
    assert all(stored.count(answer) >= acknowledged.count(answer) for answer in acknowledged)
    assert stages.grow(corpus).answers == len(stored)


def test_a_break_repeats_no_clip_and_every_undone_answer_can_be_given_again(corpus, monkeypatch):
    monkeypatch.setattr("voxmine.stages.desk._HOLD", 0)
    with stages.open_desk(corpus, attributes=["emotion"], listening_test=25) as desk:
        questions = [desk.ask("a") for _ in range(25)]
        assert len({question.clip for question in questions}) == 25
        for question in questions:
            desk.answer("a", question.id, "sad")
        with monkeypatch.context() as full:
            full.setattr(desk.journal, "append", mock.Mock(side_effect=OSError("full")))
            with pytest.raises(OSError, match="full"):
                desk.undo("a")
        assert [desk.undo("a") for _ in questions] == questions[::-1]
        for question in questions:
            desk.answer("a", question.id, "happy")
        assert desk.answered["a"] == 25


def test_a_restart_of_the_server_costs_the_page_one_answer(corpus, page, ears):
    with serving(corpus, EMOTION) as server:
        tab = Tab(page, server.link, ears)
        page.evaluate("ahead[0].then(() => null)")
    with serving(corpus, EMOTION, f"--port={httpx.URL(server.link).port}"):
        stale = page.evaluate("ahead[0].then(next => [current.question.id, next.question.id])")
        page.keyboard.press("1")
        until(lambda: tab.question not in stale and not page.evaluate("turning"))
        assert "not saved" in page.inner_text("#notice")
        tab.press("1")
        assert "1 saved" in page.inner_text("#counts")


def test_forget_waits_for_the_page_to_stop(corpus):
    with stages.open_desk(corpus, attributes=["emotion"], listening_test=3) as desk:
        desk.answer("a", (question := desk.ask("a")).id, "sad")
        with pytest.raises(ValueError, match="serving the labelling page"):
            stages.forget(corpus, recordings=[question.clip.recording])
    stages.forget(corpus, recordings=[question.clip.recording])
    assert len(journal(Corpus(corpus).store)) == 0


def test_the_queue_follows_the_model_and_nobody_waits_for_it(corpus):
    with stages.open_desk(corpus, attributes=["emotion"]) as desk:
        assert desk.ask("a").reason == "random"
        until(lambda: desk.ask("a", afresh=True).reason == "coverage")


def test_the_model_follows_the_answers_within_the_budget_and_is_audited_blind(corpus, ears):
    with serving(corpus, EMOTION, "--budget=30") as server:
        rater = Rater(server, "a")
        for _ in range(16):
            rater.answer(ears)
        until(lambda: Corpus(corpus).log.shards("guesses"))
        until(lambda: not rater.answer(ears, afresh=True))
        until(lambda: stages.status(corpus).attributes["emotion"].informed)  # 16 random clips do not always show it
        assert "budget of 30 answers is spent" in rater.post("next").json()["why"]
        assert stages.grow(corpus).answers == 30  # the background gives way
        assert stages.certify(corpus, attribute="emotion", precision=0.5).queued > 0
        model = Corpus(corpus).log.shards("models")
        question = until(lambda: rater.post("next").json().get("question"))
        assert set(question) == {"id", "attribute", "level", "kind", "classes", "open", "range"}
        rater.post(
            "answer", question=question["id"], value=ears(rater.post("audio", question=question["id"]).content).emotion
        )
        until(lambda: not rater.answer(ears) and Corpus(corpus).log.shards("certificates"))
    assert stages.certify(corpus, attribute="emotion", precision=0.5).certificate
    assert Corpus(corpus).log.shards("models") == model


def test_an_answered_audit_keeps_its_model_until_it_is_certified(corpus, voices, tmp_path):
    stages.grow(corpus, attributes=["emotion"], oracle=write_table(tmp_path / "t.csv", truth_of(voices)), budget=20)
    queued = stages.certify(corpus, attribute="emotion", precision=0.5).queued
    with stages.open_desk(corpus, budget=200) as desk:
        while not isinstance(question := desk.ask("a"), str):
            desk.answer("a", question.id, "sad")
        until(lambda before=desk.agenda: desk.agenda is not before)
        assert (desk.answered["a"] >= queued > 0, "The audit has no question" in desk.ask("a")) == (True, True)
    with pytest.raises(VoxmineError, match="nothing to label"), stages.open_desk(corpus):
        pass


def test_a_listening_test_sets_people_beside_the_model(corpus, voices, ears, tmp_path):
    stages.import_labels(corpus, write_table(tmp_path / "t.csv", truth_of(voices)[["file", "emotion"]]))
    stages.grow(corpus)
    with serving(corpus, "--listening-test=12") as server:
        says = {"keen": lambda row: row.emotion, "deaf": lambda _: "sad"}
        clips = [
            list(iter(functools.partial(Rater(server, name).answer, ears, say), None)) for name, say in says.items()
        ]
    assert (sorted(clips[0]) == sorted(clips[1]), len(set(clips[0]))) == (True, 12)
    scores = json.loads(command("raters", corpus, "--json").stdout)["emotion"]["listening_test"]
    right = {score["name"]: score["right"] for score in scores if score["clips"] == 12}
    assert (right["keen"], right["deaf"]) == pytest.approx((1, sum(row.emotion == "sad" for row in clips[0]) / 12))
    assert (right[None] > 0.6, set(rows_of(corpus).emotion_origin), stages.status(corpus).answers) == (
        True,
        {"imported"},
        0,
    )
