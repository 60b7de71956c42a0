import json
import shutil
import urllib.request

import pytest
from distributed import Client
from prometheus_client.parser import text_string_to_metric_families
from support import command, until

from voxmine import stages
from voxmine.cluster import DaskEngine
from voxmine.corpus.activity import AUDIO
from voxmine.corpus.corpus import writing
from voxmine.stages.progress import Progress


@pytest.fixture(scope="module")
def running(voices, tmp_path_factory):
    """A user's own client that has grown a corpus, and is a quarter through a further job. Returns its dashboard."""
    folder = tmp_path_factory.mktemp("watched")
    corpus, audio = folder / "<b>corpus", shutil.copytree(voices, folder / "audio")
    (audio / "00-00.flac").write_bytes(b"")
    options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(**options, set_as_default=False) as client, DaskEngine(client) as engine:
        stages.run(
            corpus,
            audio / "files.csv",
            attributes=["emotion"],
            oracle=audio / "truth.csv",
            budget=12,
            size=8,
            engine=engine,
        )
        with writing(corpus) as opened, Progress("extract", 4000, AUDIO, opened) as progress:
            engine.attend(opened)
            progress.advance(1000)
            yield corpus, client.dashboard_link.removesuffix("/status"), client


def test_metrics_and_status_give_the_same_counts(running):
    corpus, address, _ = running

    def scraped():
        with urllib.request.urlopen(f"{address}/metrics") as reply:
            samples = [s for family in text_string_to_metric_families(reply.read().decode()) for s in family.samples]
        found = {(s.name, *(v for k, v in sorted(s.labels.items()) if k != "corpus")): s.value for s in samples}
        return found if found.get(("voxmine_progress_ratio", "extract")) == 0.25 else None

    metrics = until(scraped)
    status = until(lambda: (found := json.loads(command("status", corpus, "--json").stdout))["running"] and found)
    assert metrics["voxmine_hours", "harvested"] == pytest.approx(status["hours_harvested"])
    assert metrics["voxmine_hours", "measured"] == pytest.approx(status["hours_measured"])
    assert status["hours_measured"] == pytest.approx(status["hours"])
    assert (metrics["voxmine_failures", "empty"], status["reasons"]) == (1, {"empty": 1})
    origins = {origin: metrics["voxmine_labels", "emotion", origin] for origin in ("human", "model")}
    assert origins == status["attributes"]["emotion"]["origins"] == {"human": 12, "model": 83}
    for name in ("times_real_time", "seconds_left"):
        assert metrics[f"voxmine_{name}", "extract"] == status["running"][name] > 0
    assert "running     extract: 16.7 min of 1.1 h" in command("status", corpus).stdout
    assert any(name == "dask_scheduler_workers" for name, *_ in metrics)


def test_tasks_are_named_by_stage(running):
    names = running[2].run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.task_prefixes))
    assert set(names) >= {"harvest", "extract", "codebook", "bags", "pool", "export"}


def test_the_page_is_in_the_dashboard_and_keeps_itself_up_to_date(running, page):
    corpus, address, _ = running
    page.goto(f"{address}/status")
    page.click(".navbar a[href=voxmine]")
    page.get_by_text("12 human").wait_for()
    text = page.inner_text("main")
    assert all(part in text for part in (str(corpus), "83 model", "empty", "16.7 min of 1.1 h", "Time left"))
    page.route("**/voxmine?counts", lambda request: request.abort())
    page.get_by_text("The scheduler does not answer").wait_for()
