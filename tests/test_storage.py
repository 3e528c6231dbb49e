import datetime
import json
import os
import pickle
import random
import stat
import subprocess
import sys
import time
import tracemalloc
import zlib
from functools import partial

import fsspec
import pytest

from streamprec import (
    Accumulator,
    Confusion,
    Curve,
    Fading,
    Grouped,
    Ledger,
    Multilabel,
    TimeWindow,
    Window,
    from_json,
    load,
    load_all,
)
from tests import reference
from tests.frozen import FIXTURES
from tests.support import count_pairs, run_python

MINUTE = datetime.timedelta(minutes=1)
VERSION_1_FACTORIES = {
    "accumulator": Accumulator,
    "confusion": Confusion,
    "window": partial(Window, 40),
    "time_window": partial(TimeWindow, MINUTE),
    "fading": partial(Fading, 10),
    "fading_on_time": partial(Fading, MINUTE * 0.15),
    "grouped": Grouped,
    "multilabel": Multilabel,
    "curve": partial(Curve, positive="a"),
}


def create_update_arguments(name, y_true, y_pred):
    match name:
        case "grouped":
            return (y_true < "c", str(y_pred)), y_true, y_pred
        case "multilabel":
            return {y_true, "all"}, {y_pred, "a"} - {None}
        case "curve":
            return y_true, "abcdz".find(y_pred or "z") / 4
        case _:
            return y_true, y_pred


def rebuild_fixture(name):
    """Return the state that fixtures/v1/`name`.json was saved from."""
    if name == "ledger":
        ledger = Ledger()
        for source, batch_id in [("a", 0), ("a", 1), ("a", 5), (("b", 2), 0)]:
            ledger.add(source, batch_id, count_pairs("001", "011", positive=0, ignore=[None]))
        return ledger
    acc = VERSION_1_FACTORIES[name]()
    rows = reference.generate_labels(0, 120, weights=(1, 2, 0.5), abstain=0.1)
    for index, (y_true, y_pred, weight) in enumerate(rows):
        keywords = {"t": index} if "time" in name else {}
        acc.update(*create_update_arguments(name, y_true, y_pred), w=weight, **keywords)
    return acc


parametrize_fixture_names = pytest.mark.parametrize("name", [*VERSION_1_FACTORIES, "ledger"])


@parametrize_fixture_names
def test_version_1_file_loads_with_original_counts(name):
    loaded = load(FIXTURES / "v1" / f"{name}.json")
    expected = rebuild_fixture(name)
    if name == "curve":
        assert loaded.points()[0].tolist() == expected.points()[0].tolist()
        assert "AUC within" in repr(loaded + expected)
    else:
        assert loaded == expected


def test_version_1_scope_keeps_saved_over_setting():
    window = load(FIXTURES / "v1" / "window.json")
    assert window.f1("macro") == window.f1("macro", over="truth")
    assert window.f1("macro") != rebuild_fixture("window").f1("macro")


def test_load_memory_is_proportional_to_file_size():
    window = TimeWindow(100_000 * MINUTE, MINUTE)
    labels = range(2000)
    window.update_many(labels, labels, t=range(0, 120_000, 60))
    for text in (window.to_json(), (FIXTURES / "v1" / "sparse.json").read_text()):
        tracemalloc.start()
        total = from_json(text).total
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert total == 2000
        assert peak_bytes < 100 * len(text)


@parametrize_fixture_names
def test_from_json_raises_when_text_is_truncated_or_altered(name):
    rng = random.Random(0)
    text = rebuild_fixture(name).to_json()
    for _ in range(150):
        index = rng.randrange(len(text))
        with pytest.raises(ValueError, match="truncated"):
            from_json(text[:index])
        altered = text[:index] + rng.choice('0179-.e"[]{},x') + text[index + 1 :]
        try:
            loaded = from_json(altered)
        except ValueError:
            continue
        assert loaded.to_json() == text  # Only an equivalent document may load.


def dump_with_checksum(document):
    state = json.dumps(document["state"], sort_keys=True, separators=(",", ":"))
    return json.dumps({**document, "crc32": zlib.crc32(state.encode())})


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("tp", [-1, 1]),
        ("tp", [1]),
        ("tp", ["1", "1"]),
        ("labels", [0, 0]),
        ("labels", [0, "a"]),
        ("labels", [0, None]),
        ("labels", [0, [1]]),
        ("labels", "ab"),
        ("skipped", None),
    ],
)
def test_from_json_raises_when_state_is_invalid_despite_valid_checksum(field, value):
    document = json.loads(count_pairs("01", "01").to_json())
    assert from_json(dump_with_checksum(document)).total == 2
    document["state"]["counts"][field] = value
    with pytest.raises(ValueError, match="damaged"):
        from_json(dump_with_checksum(document))


def test_load_error_names_file_when_format_is_unsupported(tmp_path):
    path = tmp_path / "other.json"
    newer_version = Accumulator().to_json().replace('"version": 3', '"version": 4')
    for text, message in [
        (newer_version, "Upgrade"),
        ("[1]", "not a streamprec"),
        ("[" * 10**5, "not JSON"),
    ]:
        path.write_text(text)
        with pytest.raises(ValueError, match=f"other.json.*{message}"):
            load(path)


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.rglob("*.json")), ids=lambda path: "-".join(path.parts[-2:])
)
def test_reformatted_json_loads_same_state(path):
    def parse_float_like_jq(text):
        number = float(text)
        return int(number) if number.is_integer() and number < 1e17 else number

    document = json.loads(path.read_text(), parse_float=parse_float_like_jq)
    reformatted = json.dumps(document, indent=2)
    assert from_json(reformatted).to_json() == load(path).to_json()


def test_save_syncs_file_and_then_directory(tmp_path, monkeypatch):
    path = tmp_path / "state.json"
    fsync_calls = []
    original_fsync = os.fsync

    def record_fsync(descriptor):
        is_directory = stat.S_ISDIR(os.fstat(descriptor).st_mode)
        fsync_calls.append((is_directory, path.exists()))
        original_fsync(descriptor)

    monkeypatch.setattr(os, "fsync", record_fsync)
    Accumulator().save(path)
    assert fsync_calls == [(False, False), (True, True)]


def test_json_round_trip_preserves_label_types_and_settings():
    labels = [True, 2, 0.5, "2", "é\n\ud800", 10**30]
    acc = count_pairs(labels, labels, classes=labels, positive="2", ignore=[None], over=[2, "2"])
    loaded = from_json(acc.to_json())
    assert repr(loaded.classes) == repr(labels)
    assert list(loaded.f1("none")) == [2, "2"]
    assert loaded.to_json() == acc.to_json()


def test_json_round_trip_preserves_keys():
    grouped = Grouped()
    day = datetime.date(2030, 1, 1)
    keys = [None, 0.5, ("eu", 1, None), day, (datetime.datetime(2030, 1, 1, 9), "x")]
    grouped.update_many(keys, [1] * 5, [1] * 5)
    assert set(from_json(grouped.to_json())) == set(keys)


@pytest.mark.parametrize("label", [("a", 1), b"a", datetime.date(2030, 1, 1)])
def test_save_raises_but_pickle_works_when_label_is_not_json_type(label, tmp_path):
    acc = count_pairs([label], [label])
    with pytest.raises(TypeError, match="use pickle"):
        acc.save(tmp_path / "state.json")
    assert not list(tmp_path.iterdir())
    assert pickle.loads(pickle.dumps(acc)).classes == [label]


def test_file_loads_when_process_is_killed_during_save(tmp_path):
    path = tmp_path / "state.json"
    program = (
        "import sys, streamprec\n"
        "acc = streamprec.Accumulator()\n"
        "labels = [f'{i:0>2000}' for i in range(1000)]\n"
        "while True:\n"
        "    acc.update_many(labels, labels); acc.save(sys.argv[1]); print(flush=True)\n"
    )
    for _ in range(4):
        temporary_files = set(tmp_path.glob("*.tmp"))
        with subprocess.Popen(
            [sys.executable, "-c", program, path], stdout=subprocess.PIPE
        ) as process:
            process.stdout.readline()
            deadline = time.monotonic() + 5
            while set(tmp_path.glob("*.tmp")) == temporary_files and time.monotonic() < deadline:
                pass  # Wait for the next write to begin.
            process.kill()
        assert len(load(path).classes) == 1000


def test_save_keeps_previous_file_when_write_fails(tmp_path):
    path = tmp_path / "state.json"
    count_pairs("a", "a").save(path)
    program = (
        "import resource, sys, streamprec\n"
        "acc = streamprec.Accumulator(classes=range(9999))\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))\n"
        "acc.save(sys.argv[1])\n"
    )
    assert "File too large" in run_python("-c", program, path, check=False).stderr
    assert load(path).classes == ["a"]
    assert list(tmp_path.iterdir()) == [path]


def test_save_preserves_symlink_and_permissions(tmp_path):
    path, link = tmp_path / "state.json", tmp_path / "link.json"
    path.touch(0o600)
    link.symlink_to(path)
    count_pairs("a", "a").save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert load(path).total == 1
    with pytest.raises(ValueError, match="directory"):
        Accumulator().save(tmp_path)


@pytest.mark.parametrize("mode", ["b", "t"])
def test_save_and_load_all_accept_file_objects(mode):
    for name in "ab":
        with fsspec.open(f"memory://shards-{mode}/{name}.json", f"w{mode}") as file:
            count_pairs(name, name).save(file)
    with fsspec.open_files(f"memory://shards-{mode}/*.json", f"r{mode}") as files:
        assert load_all(files) == count_pairs("ab", "ab")


def test_load_all_merges_files_in_directory(tmp_path):
    with pytest.raises(ValueError, match="no saved state"):
        load_all(tmp_path)
    for name in ("a.json", "b.json", ".draft.tmp"):
        count_pairs("1", "1").save(tmp_path / name)
    (tmp_path / "_SUCCESS").touch()
    assert load_all(tmp_path).total == 2
    with pytest.raises(ValueError, match="same file"):
        load_all([tmp_path, tmp_path / "a.json"])
    Curve().save(tmp_path / "c.json")
    with pytest.raises(ValueError, match=r"c\.json' does not fit"):
        load_all(tmp_path)
