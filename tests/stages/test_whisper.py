import json
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
from support import DATA, RATE, command, needs_real_speech, patched, rows_of, speech, truth_of, write_audio, write_table

from voxmine import stages
from voxmine.corpus.errors import VoxmineError
from voxmine.features import FeatureExtractor, extract
from voxmine.features.pretrained import find_model
from voxmine.features.terms import words_in


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Small networks with random weights, saved as transformers saves any."""
    import torch
    import transformers as t

    folder = tmp_path_factory.mktemp("models")
    torch.manual_seed(0)
    heads = {
        f"{part}_{key}": n for part in ("encoder", "decoder") for key, n in (("attention_heads", 2), ("ffn_dim", 128))
    }
    small = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 128}
    for name, network, prepare in (
        (
            "whisper",
            t.WhisperModel(t.WhisperConfig(d_model=128, encoder_layers=3, decoder_layers=1, **heads)),
            t.WhisperFeatureExtractor(),
        ),
        ("wav2vec2", t.Wav2Vec2Model(t.Wav2Vec2Config(conv_dim=[64] * 7, **small)), t.Wav2Vec2FeatureExtractor()),
        ("wavlm", t.WavLMModel(t.WavLMConfig(conv_dim=[64] * 7, **small)), t.Wav2Vec2FeatureExtractor()),
    ):
        network.save_pretrained(folder / name)
        prepare.save_pretrained(folder / name)
    return folder


@pytest.fixture(scope="module")
def tiny():
    try:
        return find_model("openai/whisper-tiny")
    except VoxmineError:
        pytest.skip("openai/whisper-tiny cannot be fetched")


@pytest.mark.parametrize("kind", ["whisper", "wav2vec2", "wavlm"])
def test_an_embedding_is_the_pooled_states_of_the_librarys_own_network(kind, models):
    import torch
    import transformers

    samples = speech(30 if kind == "whisper" else 2)[: 30 * RATE]
    network = transformers.AutoModel.from_pretrained(models / kind).eval()
    prepared = transformers.AutoFeatureExtractor.from_pretrained(models / kind)(
        samples, sampling_rate=RATE, return_tensors="pt"
    )
    with torch.no_grad():
        states = (network.encoder if kind == "whisper" else network)(
            **prepared, output_hidden_states=True
        ).hidden_states
    expected = np.ravel([(each[0].numpy().mean(0), each[0].numpy().std(0)) for each in states[1:3]])
    found = extract(samples, RATE, features="whisper", encoder=models / kind)
    assert found.columns[[0, 511]].tolist() == ["layer1_mean[0]", "layer2_stddev[127]"]
    assert np.linalg.norm(found.iloc[0, :512] - expected) < 0.03 * np.linalg.norm(expected)


def test_an_embedding_depends_on_no_other_clip_and_any_length_has_one(models):
    from voxmine.features.encoders import load_encoder

    voice, encoder = speech(3), load_encoder(models / "whisper")
    gap = np.where(np.arange(len(voice)) % 9000 < 100, np.nan, voice).astype("float32")
    clips = [voice[:399], voice, voice[:400], voice[:0], np.resize(voice, 63 * RATE), 0 * voice, gap, voice[:9]]
    together = np.stack(list(encoder(clips)))
    assert np.isfinite(together).all(axis=1).tolist() == [len(clip) >= 400 for clip in clips]
    assert together == pytest.approx(np.concatenate([list(encoder([clip])) for clip in clips]), abs=1e-5, nan_ok=True)


def test_a_gpu_gets_the_same_weights_and_leaves_nothing_on_the_processor(models):
    import torch
    import transformers

    from voxmine.features.networks import load_network, placed

    class Elsewhere:
        type = "cuda"

    rows, results = torch.randn(50, 128, generator=torch.Generator().manual_seed(0)), []
    for device in (torch.device("cpu"), Elsewhere, None):
        layer = load_network(models / "whisper", transformers.AutoModel)[0].encoder.layers[0].fc1
        layer.to = lambda _, layer=layer: layer
        results.append((placed(layer, device) if device else layer)(rows.sign()))
    assert (results[0] - results[1]).abs().max() < 0.01 * (results[0] - results[2]).abs().max()
    on_meta = placed(load_network(models / "whisper", transformers.AutoModel)[0].encoder, torch.device("meta"))
    assert on_meta(torch.empty(1, 80, 3000, device="meta")).last_hidden_state.is_meta


def test_a_corpus_keeps_its_encoder_and_embeds_only_what_is_missing(voices, models, tmp_path):
    corpus, model, truth = (
        tmp_path / "corpus",
        shutil.copytree(models / "whisper", tmp_path / "model"),
        truth_of(voices),
    )
    table = write_table(tmp_path / "t.csv", truth[:60:3][["file", "speaker", "emotion"]])
    stages.run(corpus, table, encoder=model)
    assert stages.status(corpus).sets == {"whisper": 20}
    shutil.rmtree(model)
    corpus = corpus.rename(tmp_path / "moved")
    stages.harvest(corpus, truth.file[1])
    assert (stages.extract(corpus).new_clips, stages.extract(corpus).new_clips) == (1, 0)
    row = rows_of(corpus, sets=["whisper"]).set_index("source").filter(like="layer").loc[truth.file[3]]
    assert row.tolist() == pytest.approx(
        FeatureExtractor("whisper", encoder=models / "whisper").transform([truth.file[3]])[0], abs=1e-5
    )
    stages.features(truth.file[3], out=tmp_path / "o.parquet", set="whisper", corpus=corpus, window=0.5)
    assert pd.read_parquet(tmp_path / "o.parquet").notna().all(axis=None)
    assert stages.predict(corpus, truth.file[2]).emotion[0] in set(truth.emotion)
    assert stages.extract(corpus, encoder=models / "wav2vec2").new_clips == 21
    with pytest.raises(VoxmineError, match="features have changed"):
        stages.predict(corpus, truth.file[2])


def test_a_corpus_in_an_object_store_has_its_encoder_too(voices, models, tmp_path, monkeypatch):
    monkeypatch.setattr("voxmine.stages.lodging.cache_folder", lambda: tmp_path)
    stages.harvest(corpus := f"memory://{tmp_path.name}", voices / "00-00.flac")
    assert stages.extract(corpus, encoder=models / "wavlm").new_clips == 1
    assert [path.name[:5] for path in (tmp_path / "models").iterdir()] == ["wavlm"]


def test_a_model_that_cannot_be_used_gets_a_message_and_its_code_is_never_run(models, tmp_path):
    def embed():
        return extract(speech(1), RATE, features="whisper", encoder=folder)

    folder = shutil.copytree(models / "wav2vec2", tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "theirs.py").write_text("raise SystemExit")
    for change, message in (
        ({"model_type": "bert"}, "of the kind 'bert'"),
        ({"num_hidden_layers": 3}, "lacks the weights"),
    ):
        (folder / "config.json").write_text(json.dumps(config | change))
        with pytest.raises(VoxmineError, match=message):
            embed()
    (folder / "config.json").write_text(json.dumps(config | {"auto_map": {"AutoModel": "theirs.Model"}}))
    assert embed().shape == (1, 512)
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(VoxmineError, match="other formats can hold code"):
        embed()
    with pytest.raises(VoxmineError, match="There is no folder"):
        find_model(tmp_path / "absent")


def test_a_missing_extra_prints_its_install_command(corpus, tmp_path):
    env = patched(tmp_path, "import sys; sys.modules['transformers'] = None")
    for words in (["extract", corpus, "--set", "whisper"], ["transcribe", corpus]):
        assert "pip install '.[whisper]'" in command(*words, status=2, env=env).stderr
    assert "whisper" not in (corpus / "voxmine.toml").read_text()


def test_only_clips_without_text_are_transcribed_and_only_once(voices, tiny, tmp_path):
    files = [*truth_of(voices).file[:2], write_audio(tmp_path / "silence.wav", np.zeros(RATE))]
    table = write_table(tmp_path / "t.csv", {"file": files, "text": ["as stated", None, None]})
    stages.run(corpus := tmp_path / "corpus", table, segment="none", text=True, size=4)
    assert [stages.transcribe(corpus, model=tiny, language=name).new for name in ("English", "de")] == [2, 0]
    rows = rows_of(corpus, sets=["bags"]).set_index("source").loc[list(map(str, files))]
    assert (rows.text.iloc[0], rows.text_origin.fillna("").tolist()) == ("as stated", ["source", "model", ""])
    stages.features(files[1], out=tmp_path / "o.parquet", set="bags", corpus=corpus)
    assert (
        pd.read_parquet(tmp_path / "o.parquet").filter(like=":").iloc[0].tolist()
        == rows.filter(like=":").iloc[1].tolist()
    )
    assert stages.transcribe(corpus, model=tiny, language="de-AT", again=True).new == 2
    stages.forget(corpus, recordings=files[1:])
    assert not list(corpus.glob("tables/transcripts/*/*"))
    with pytest.raises(VoxmineError, match="Unknown language for this model 'Zulu'"):
        stages.transcribe(corpus, model=tiny, language="Zulu")


def test_a_transcript_belongs_to_its_channel_and_outlasts_a_model_that_cannot_be_used(voices, tiny, tmp_path):
    samples, rate = soundfile.read(truth_of(voices).file[0])
    stereo = write_audio(tmp_path / "a.wav", np.column_stack([samples, 0 * samples]), rate)
    stages.run(corpus := tmp_path / "corpus", stereo, segment="none", channel=0)
    assert stages.transcribe(corpus, model=tiny, language="en").with_text == 1
    for lacking in ("tokenizer.json", "generation_config.json", "preprocessor_config.json"):
        broken = shutil.copytree(tiny, tmp_path / lacking, ignore=shutil.ignore_patterns(lacking))
        with pytest.raises(VoxmineError, match=r"has no \w+\.json|cannot be loaded"):
            stages.transcribe(corpus, model=broken, again=True)
    stages.extract(corpus, channel=1)
    assert stages.transcribe(corpus, model=tiny, language="en").with_text == 0
    stages.extract(corpus, channel=0)
    assert str(stages.transcribe(corpus, model=tiny)) == "1 of 1 clips have text; 0 transcribed now"


@needs_real_speech
def test_real_speech_is_written_down(tiny, tmp_path):
    samples, rate = soundfile.read(DATA / "ravdess/audio/01/03-01-01-01-01-01-01.flac")
    stages.run(corpus := tmp_path / "corpus", write_audio(tmp_path / "a.wav", samples, rate))
    assert str(stages.transcribe(corpus, model=tiny)) == "1 of 1 clips have text; 1 transcribed now"
    assert words_in(rows_of(corpus).text[0]) == ["kids", "are", "talking", "by", "the", "door"]
