import json
from xml.etree import ElementTree

import pytest
import soundfile
from support import command, rows_of

from voxmine import stages
from voxmine.corpus.errors import VoxmineError


def annotation(who, cancelled=False, **values):
    results = [{"from_name": name, "to_name": "audio", "value": value} for name, value in values.items()]
    return {"completed_by": who, "was_cancelled": cancelled, "result": results, "lead_time": 2.5}


def test_tasks_go_out_and_answers_come_back_by_clip_id(corpus, tmp_path, caplog):
    stages.grow(corpus, attributes=["emotion:clip:class:calm,<cross>", "arousal:clip:number:1,5", "tags:clip:tags:a,b"])
    assert "tasks in" in command("labels", "questions", corpus, "--label-studio", tmp_path / "my tasks").stdout
    tasks, config = (
        json.loads((tmp_path / "my tasks/tasks.json").read_text()),
        ElementTree.parse(tmp_path / "my tasks/config.xml"),
    )
    clips = [task["data"]["clip_id"] for task in tasks]
    assert tasks[0]["data"]["audio"] == f"/data/local-files/?d=my%20tasks/clips/{clips[0]}.wav"
    assert soundfile.info(tmp_path / f"my tasks/clips/{clips[0]}.wav").samplerate == 16_000
    assert [choice.get("value") for choice in config.iter("Choice")] == ["calm", "<cross>", "a", "b", "none"]
    assert (config.find("Number").get("max"), all(list(task) == ["data"] for task in tasks)) == ("5.0", True)

    cross, calm = {"choices": ["<cross>"]}, {"choices": ["calm"]}
    first = annotation(
        {"id": 1, "email": "a@example.org"}, emotion=cross, arousal={"number": 4}, tags={"choices": ["b", "a"]}
    )
    tasks[0] |= {"annotations": [first, annotation(2, emotion=cross)]}
    tasks[1] |= {"annotations": [annotation(2, cancelled=True, emotion=calm)]}
    tasks[2] |= {"predictions": [annotation(0, emotion=calm)], "drafts": [annotation(2, emotion=calm)]}
    tasks[3] = {"data": {"clip_id": "../../etc/passwd"}, "annotations": [annotation(2, emotion=calm)]}
    (tmp_path / "export.json").write_text(json.dumps(tasks[::-1]), "utf-8-sig")
    assert [problem.reason for problem in stages.import_labels(corpus, tmp_path / "export.json").unmatched] == [
        "unmatched"
    ]
    assert stages.import_labels(corpus, tmp_path / "export.json").votes == 0
    rows = rows_of(corpus).dropna(subset="emotion")
    assert [(r.clip_id, r.emotion, r.arousal, list(r.tags)) for r in rows.itertuples()] == [
        (clips[0], "<cross>", 4, ["a", "b"])
    ]
    assert {rater.name for rater in stages.raters(corpus).attributes["emotion"].raters} == {
        "a@example.org",
        "label-studio-2",
    }
    assert clips[1] not in stages.questions(corpus)


def test_a_raters_last_answer_counts_and_a_skip_is_no_class(corpus, tmp_path):
    first, second = rows_of(corpus).clip_id[:2]
    calm, cross, skip = *(annotation(1, emotion={"choices": [name]}) for name in ("calm", "cross")), annotation(1, True)
    tasks = [
        {"data": {"clip_id": clip, "asked": "emotion"}, "annotations": annotations}
        for clip, annotations in ((first, [calm, cross, skip]), (second, [skip]))
    ]
    (tmp_path / "export.json").write_text(json.dumps(tasks))
    stages.import_labels(corpus, tmp_path / "export.json", attributes=["emotion:clip:class:calm,cross,n/a"])
    assert rows_of(corpus).set_index("clip_id").emotion.dropna().to_dict() == {first: "cross"}


@pytest.mark.parametrize(("text", "message"), [('[{"clip_id": "a"}]', "not JSON-MIN"), ("[]", "no annotated task")])
def test_another_kind_of_json_is_refused(corpus, tmp_path, text, message):
    (tmp_path / "export.json").write_text(text)
    with pytest.raises(VoxmineError, match=message):
        stages.import_labels(corpus, tmp_path / "export.json")
