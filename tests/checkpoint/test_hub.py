"""The real client against the loopback server."""

import time

import pytest
from huggingface_hub import constants

from sdg_transforms import SLNPAugment, StyleModAugment
from sdg_transforms.checkpoint.hub import download, push
from tests.helpers import image_folder, quick_geada, same_weights


def test_a_round_trip_with_revisions(hub):
    first, second = map(SLNPAugment.from_pretrained, ("digits", "natural-images"))
    first.p = 0.25
    assert first.push_to_hub("me/trip", private=True) == f"{hub.endpoint}/me/trip"
    revision, _ = hub.snapshot("me/trip")
    second.push_to_hub("me/trip", private=True)
    assert hub.private["me/trip"] and len(hub.snapshot("me/trip")[1]) == 4
    assert same_weights(SLNPAugment.from_pretrained("me/trip"), second)
    old = SLNPAugment.from_pretrained("me/trip", revision=revision)
    assert same_weights(old, first) and old.p == 0.25


def test_a_push_sends_the_checkpoint_alone_and_keeps_an_edited_card(hub, tmp_path):
    SLNPAugment.from_pretrained("digits").save_pretrained(tmp_path)
    own = {path.name for path in tmp_path.iterdir()}
    (tmp_path / "patient.png").write_bytes(b"private")
    with (tmp_path / "README.md").open("a") as card:
        card.write("My remark.")
    push(tmp_path, "me/alone")
    _, files = hub.snapshot("me/alone")
    assert files.keys() == own
    assert (
        b'from_pretrained("me/alone")' in files["README.md"] and b"My remark." in files["README.md"]
    )
    assert not any(str(tmp_path).encode() in content for content in files.values())


def test_a_repository_keeps_its_other_transforms():
    SLNPAugment.from_pretrained("digits", p=0.25).push_to_hub("me/both")
    StyleModAugment.from_pretrained("digits", p=0.75).push_to_hub("me/both")
    assert [cls.from_pretrained("me/both").p for cls in (SLNPAugment, StyleModAugment)] == [
        0.25,
        0.75,
    ]


def test_pushes_that_would_do_harm_are_refused(hub):
    transform = SLNPAugment.from_pretrained("digits")
    hub.add_commit("me/bert", {"config.json": b"{}"})
    with pytest.raises(ValueError, match="something else"):
        transform.push_to_hub("me/bert")
    with pytest.raises(ValueError, match="is public"):
        transform.push_to_hub("me/bert", private=True)
    assert len(hub.commits["me/bert"]) == 1


def test_a_push_needs_a_token_and_a_valid_id(monkeypatch):
    transform = SLNPAugment.from_pretrained("digits")
    with pytest.raises(ValueError, match="owner/repo"):
        transform.push_to_hub("a/b/c")
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(PermissionError, match="HF_TOKEN"):
        transform.push_to_hub("me/anonymous")


def test_what_is_missing_is_named(hub):
    hub.add_commit("me/empty", {})
    for repo, revision, cause in [
        ("me/nothing", None, "No such folder or hub repository"),
        ("me/empty", "v9", "no such revision"),
        ("me/empty", None, "not a whole"),
    ]:
        with pytest.raises(FileNotFoundError, match=cause):
            SLNPAugment.from_pretrained(repo, revision=revision)


def test_offline_only_a_whole_cached_snapshot_loads(monkeypatch):
    transform = SLNPAugment.from_pretrained("digits")
    transform.push_to_hub("me/cached")
    transform.push_to_hub("me/partial")
    SLNPAugment.from_pretrained("me/cached")
    download("me/partial", "config.json", None)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert same_weights(SLNPAugment.from_pretrained("me/cached"), transform)
    for repo in ("me/partial", "me/never-seen"):
        with pytest.raises(ConnectionError, match="no whole copy"):
            SLNPAugment.from_pretrained(repo)


def test_a_private_repository_needs_a_token(monkeypatch):
    SLNPAugment.from_pretrained("digits").push_to_hub("me/secret", private=True)
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(OSError, match="hf auth login"):
        SLNPAugment.from_pretrained("me/secret")


@pytest.mark.parametrize("file", ["config.json", "safetensors"])
def test_a_dropped_download_leaves_nothing_broken_in_the_cache(hub, monkeypatch, file):
    transform, repo = SLNPAugment.from_pretrained("digits"), f"me/dropped-{len(file)}{file[0]}"
    transform.push_to_hub(repo)
    monkeypatch.setattr(time, "sleep", lambda _: None)
    with monkeypatch.context() as patch, pytest.raises(ConnectionError, match="try again"):
        patch.setattr(hub, "dropping", file)
        SLNPAugment.from_pretrained(repo)
    assert same_weights(SLNPAugment.from_pretrained(repo), transform)


def test_a_dropped_upload_leaves_the_published_weights(hub, monkeypatch):
    old = SLNPAugment.from_pretrained("digits")
    old.push_to_hub("me/interrupted")
    monkeypatch.setattr(time, "sleep", lambda _: None)
    monkeypatch.setattr(hub, "dropping", "/blobs/")
    with pytest.raises(ConnectionError, match="try again"):
        SLNPAugment.from_pretrained("natural-images").push_to_hub("me/interrupted")
    assert same_weights(SLNPAugment.from_pretrained("me/interrupted"), old)


def test_a_fit_on_a_folder_publishes_no_local_path(hub, tmp_path):
    fit = quick_geada(image_folder(tmp_path / "data"), epochs=1, out=tmp_path / "out")
    push(tmp_path / "out", "me/paths")
    files = hub.snapshot("me/paths")[1]
    assert fit.augment.origin.data == "data"
    assert not any(tmp_path.name.encode() in content for content in files.values())


def test_two_pushes_at_once_keep_both_parts(hub, monkeypatch):
    style = StyleModAugment.from_pretrained("digits", p=0.75)
    monkeypatch.setattr(hub, "before_commit", lambda: style.push_to_hub("me/race"))
    SLNPAugment.from_pretrained("digits", p=0.25).push_to_hub("me/race")
    assert [x.from_pretrained("me/race").p for x in (SLNPAugment, StyleModAugment)] == [0.25, 0.75]
    card = hub.snapshot("me/race")[1]["README.md"].decode()
    assert card.count("## SLNPAugment") == card.count("## StyleModAugment") == 1


def test_a_push_keeps_what_people_wrote_in_the_readme(hub):
    front, text = "---\nlicense: mit\n---\n", "# Ward 4\n\nAsk before use.\n\n```\nrun  it\n```"
    hub.add_commit("me/shared", {"README.md": f"{front}{text}\n".encode()})
    for name in ("digits", "natural-images"):
        SLNPAugment.from_pretrained(name).push_to_hub("me/shared")
        card = hub.snapshot("me/shared")[1]["README.md"].decode()
        assert card.startswith(front) and card.count(text) == card.count("## SLNPAugment") == 1
    assert "PACS" in card and "MNIST" not in card


@pytest.mark.parametrize(
    ("status", "headers", "cause"),
    [
        (403, {"X-Error-Code": "GatedRepo"}, "is gated"),
        (400, {"X-Error-Message": "Bad name"}, "HTTP 400.*Bad name"),
        (403, {}, "HTTP 403.*lacks permission"),
        (429, {}, "HTTP 429.*Too many requests"),
    ],
)
def test_a_refusal_names_its_cause(hub, monkeypatch, status, headers, cause):
    transform = SLNPAugment.from_pretrained("digits")
    monkeypatch.setattr(time, "sleep", lambda _: None)
    monkeypatch.setattr(hub, "refusal", (status, headers))
    for use in (SLNPAugment.from_pretrained, transform.push_to_hub):
        with pytest.raises(OSError, match=cause):
            use("me/refused")
