"""`Entities`, against seqeval. The conformance suite covers it in each scope."""

import json
import pickle
import random
from datetime import timedelta
from itertools import product

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.stats import binomtest
from seqeval import metrics as seqeval_metrics
from seqeval import scheme as seqeval_schemes

from streamprec import Entities, Fading, Grouped, History, TimeWindow, Window, accumulate, from_json
from tests.support import assert_raises_unchanged, feed_batch

pytestmark = pytest.mark.filterwarnings("ignore:np.append converted:FutureWarning:seqeval")

PREFIXES = {None: "BIES", "IOB2": "BI", "IOBES": "BIES", "BILOU": "BILU"}
NAMES = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
ID_SETTINGS = {"names": NAMES, "ignore": [-100]}
parametrize_schemes = pytest.mark.parametrize("scheme", PREFIXES)


def list_tags(scheme, suffixes=("-PER", "-LOC", "-WORK-OF-ART")):
    return ["O", *map("".join, product(PREFIXES[scheme], suffixes))]


def generate_sequences(seed, tags, row_count=200):
    """Return random tags, so most spans are malformed. Some rows are empty."""
    rng = random.Random(seed)
    y_true = [rng.choices(tags, k=rng.randrange(12)) for _ in range(row_count)]
    return y_true, [[rng.choice([tag] * 4 + [rng.choice(tags)]) for tag in row] for row in y_true]


def extract_entities(tags, scheme):
    if scheme is None:
        return set(seqeval_metrics.sequence_labeling.get_entities(list(tags)))
    tokens = seqeval_schemes.Tokens(tags, getattr(seqeval_schemes, scheme))
    return {(entity.tag, entity.start, entity.end) for entity in tokens.entities}


def assert_matches_seqeval(entities, y_true, y_pred, scheme=None):
    options = {"mode": "strict", "scheme": getattr(seqeval_schemes, scheme)} if scheme else {}
    expected = seqeval_metrics.classification_report(
        y_true, y_pred, output_dict=True, zero_division=0, **options
    )
    report = entities.report().to_dict()
    actual = report["classes"] | {f"{name} avg": row for name, row in report["averages"].items()}
    assert actual.keys() == expected.keys()
    for name, row in actual.items():
        scores = [expected[name][measure] for measure in ("precision", "recall", "f1-score")]
        assert [row["precision"], row["recall"], row["f1"]] == pytest.approx(scores)
        assert name.endswith(" avg") or row["support"] == expected[name]["support"]
    assert entities.f1() == pytest.approx(expected["micro avg"]["f1-score"])


@parametrize_schemes
@pytest.mark.parametrize("suffixes", [("-PER", "-LOC", "-WORK-OF-ART"), ("-PER",), ("",)])
def test_scores_match_seqeval_on_malformed_sequences(scheme, suffixes):
    y_true, y_pred = generate_sequences(0, list_tags(scheme, suffixes))
    y_true.append(["O", "O"])
    y_pred.append(["B-NEVER", "O"] if scheme in (None, "IOB2") else ["O", "O"])
    entities = feed_batch(Entities(scheme=scheme), y_true, y_pred)
    assert_matches_seqeval(entities, y_true, y_pred, scheme)
    is_exact = [
        extract_entities(truth, scheme) == extract_entities(pred, scheme)
        for truth, pred in zip(y_true, y_pred)
    ]
    assert (entities.total, entities.accuracy()) == (len(y_true), np.mean(is_exact))


@parametrize_schemes
def test_every_short_sequence_has_seqevals_entities(scheme):
    rows = list(product(list_tags(scheme, ("-A", "-B")), repeat=3))
    grouped = feed_batch(Grouped(template=Entities(scheme=scheme)), range(len(rows)), rows, rows)
    for index, row in enumerate(rows):
        types = [entity_type for entity_type, _, _ in extract_entities(row, scheme)]
        expected = {name: (types.count(name), 0, types.count(name)) for name in types}
        assert grouped[index].counts() == expected


def test_hundreds_of_types_match_seqeval():
    y_true, y_pred = generate_sequences(1, list_tags("IOB2", [f"-T{i}" for i in range(150)]))
    entities = feed_batch(Entities(), y_true[:100], y_pred[:100])
    entities.update_many(y_true[100:], y_pred[100:])
    entities.revert(y_true.pop(), y_pred.pop())
    assert_matches_seqeval(entities, y_true, y_pred)


def test_weights_equal_repeated_rows():
    y_true, y_pred = generate_sequences(2, NAMES)
    weights = np.random.default_rng(2).integers(4, size=len(y_true))
    rows = np.arange(len(y_true)).repeat(weights)
    entities = feed_batch(Entities(), y_true, y_pred, weights)
    assert_matches_seqeval(entities, [y_true[i] for i in rows], [y_pred[i] for i in rows])


@pytest.mark.parametrize(
    "names", [NAMES, dict(enumerate(NAMES)), {str(i): NAMES[i] for i in (4, 3, 2, 1, 0)}]
)
def test_ids_and_logits_match_seqeval_without_ignored_tokens(names):
    rng = np.random.default_rng(3)
    true_ids = rng.integers(len(NAMES), size=(40, 9))
    logits = rng.random((*true_ids.shape, len(NAMES))) + np.eye(len(NAMES))[true_ids] / 2
    is_ignored = rng.random(true_ids.shape) < 0.3
    is_ignored[[0, 7, -1]] = True
    pred_ids = logits.argmax(axis=2)
    true_ids[is_ignored], pred_ids[is_ignored], logits[is_ignored] = -100, 99, np.nan
    y_true, y_pred = (
        [[NAMES[i] for i in row[~mask]] for row, mask in zip(ids, is_ignored)]
        for ids in (true_ids, pred_ids)
    )
    for batch in [
        (true_ids, pred_ids),
        (true_ids, logits),
        (true_ids.tolist(), pred_ids.tolist()),
        (list(true_ids), list(logits)),
        (pd.DataFrame(true_ids), pred_ids.astype(float)),
        (y_true, y_pred),
    ]:
        entities = feed_batch(Entities(names=names, ignore=[-100]), *batch)
        assert_matches_seqeval(entities, y_true, y_pred)
        assert entities.total == len(true_ids)


@pytest.mark.parametrize(
    "batch",
    [([], []), ([[]], [[]]), (np.zeros((0, 3), int), np.zeros((0, 3, 5))), ([[-100]], [[1]])],
)
def test_batch_without_tokens_counts_only_its_rows(batch):
    entities = feed_batch(Entities(**ID_SETTINGS), *batch)
    assert (entities.total, entities.counts(), entities.f1()) == (len(batch[0]), {}, 0.0)


@pytest.mark.parametrize(
    "convert",
    [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, lambda d: duckdb.from_arrow(pa.table(d))],
    ids=["pandas", "polars", "polars lazy", "arrow", "duckdb"],
)
@pytest.mark.parametrize("has_ids", [False, True])
@pytest.mark.parametrize("has_equal_lengths", [False, True])
def test_accumulate_reads_list_columns(convert, has_ids, has_equal_lengths):
    y_true, y_pred = sides = generate_sequences(4, NAMES, 40)
    if has_equal_lengths:
        y_true, y_pred = sides = [[[*row, "O", "O"][:2] for row in side] for side in sides]
    if has_ids:
        sides = [[list(map(NAMES.index, row)) for row in side] for side in sides]
    frame = convert({"truth": sides[0], "pred": sides[1], "source": ["a", "b"] * 20})
    template = Entities(**ID_SETTINGS) if has_ids else Entities()
    grouped = accumulate(frame, "truth", "pred", by="source", template=template)
    assert_matches_seqeval(grouped["b"], y_true[1::2], y_pred[1::2])


@pytest.mark.parametrize("convert", [pd.Series, pl.Series, pa.array, iter, tuple])
def test_update_many_reads_any_sequence_of_rows(convert):
    y_true, y_pred = generate_sequences(5, NAMES, 20)
    assert_matches_seqeval(feed_batch(Entities(), convert(y_true), convert(y_pred)), y_true, y_pred)


def test_auto_is_micro_in_every_scope_and_table():
    y_true, y_pred = generate_sequences(6, NAMES, 30)
    expected = pytest.approx(seqeval_metrics.f1_score(y_true, y_pred))
    assert seqeval_metrics.f1_score(y_true, y_pred, average="macro") != expected
    for scope, options in [
        (Entities(), {}),
        (Window(30, template=Entities()), {}),
        (Fading(1e12, template=Entities()), {}),
        (TimeWindow(timedelta(hours=1), template=Entities()), {"t": [0] * 30}),
    ]:
        scope.update_many(y_true, y_pred, **options)
        assert [scope.f1(), scope.scores()["f1"], scope.to_frame()["f1"][0]] == [expected] * 3
        assert "'auto' is the micro average" in str(scope.report())
    history = feed_batch(History(30, template=Entities()), y_true, y_pred)
    grouped = feed_batch(Grouped(template=Entities()), ["a"] * 30, y_true, y_pred)
    assert [history.f1()[0], grouped.f1()["a"], grouped.to_frame()["f1"][0]] == [expected] * 3
    assert "micro average" in str(grouped.report())


def test_over_selects_types():
    entities = feed_batch(Entities(), [["B-PER", "B-LOC", "O"]], [["B-PER", "O", "B-ORG"]])
    assert (entities.f1(over=["PER"]), entities.f1(over=["PER", "LOC"])) == (1, 2 / 3)
    assert (entities.f1("macro"), entities.f1("macro", over="truth")) == (1 / 3, 1 / 2)


def test_only_accuracy_has_interval_and_alarms():
    y_true, y_pred = [["B-PER", "B-PER"]] * 200, [["B-PER", "B-PER"]] * 150 + [["B-PER", "O"]] * 50
    entities = feed_batch(Entities(), y_true, y_pred)
    expected = binomtest(150, 200).proportion_ci(method="wilson")
    assert entities.interval("accuracy") == pytest.approx(tuple(expected))
    history = feed_batch(History(50, template=Entities()), y_true, y_pred)
    assert history.alarms("accuracy", baseline=0.95, drop=0.1) == [150]
    for query in [
        lambda: entities.interval("recall"),
        lambda: entities.interval("f1", "none"),
        lambda: entities.report(intervals=True),
        lambda: history.alarms("recall", baseline=0.95, drop=0.1),
    ]:
        with pytest.raises(ValueError, match="not independent"):
            query()
    with pytest.raises(ValueError, match="integer counts"):
        feed_batch(entities, y_true, y_pred, 0.001).interval("accuracy")


def test_undefined_queries_raise():
    entities = feed_batch(Entities(), [["B-PER"]], [["B-PER"]])
    assert_raises_unchanged(entities, entities.specificity, "no true negatives")
    assert_raises_unchanged(entities, lambda: entities.f1("binary"), "over=")
    assert_raises_unchanged(entities, lambda: entities.scores(average="binary"), "over=")
    assert_raises_unchanged(entities, lambda: entities.f1(positive="PER"), "over=")


@pytest.mark.parametrize(
    ("settings", "true_row", "pred_row", "message"),
    [
        ({}, ["O", "PER"], ["O", "O"], "Row 1, token 1 of y_true: .*'PER'"),
        ({}, ["O"], ["U-PER"], "Row 1, token 0 of y_pred: With scheme=None.*'U-PER'"),
        ({"scheme": "IOB2"}, ["E-PER"], ["O"], "Row 1, token 0 of y_true: .*B, I, as.*'E-PER'"),
        ({"scheme": "BILOU"}, ["O"], ["S-PER"], "Row 1, token 0 of y_pred: .*'S-PER'"),
        ({}, ["B-"], ["O"], "Row 1, token 0 of y_true: .*'B-'"),
        ({}, ["O"], [None], "Row 1, token 0 of y_pred: The tag is missing"),
        ({}, [0], [0], "Row 1, token 0 of y_true: 0 is not a tag.*names=id2label"),
        ({}, ["O", "O"], ["O"], "Row 1 has 2 tokens in y_true, but 1 in y_pred"),
        ({}, "O", "O", "Row 1 of y_true is 'O', not a list"),
        ({}, ["O"], None, "Row 1 of y_pred is None"),
        ({}, ["O"], [["O"]], r"Row 1 of y_pred contains \['O'\]"),
        ({"names": NAMES}, [0, -100], [0, 0], "Row 1, token 1 of y_true: -100 .*ignore="),
        ({"names": NAMES}, ["B-ORG"], [0], "Row 1, token 0 of y_true: 'B-ORG' is not a tag in"),
        (ID_SETTINGS, [-100, 0], [5, 5], "Row 1, token 1 of y_pred: 5 is not a tag in"),
        (ID_SETTINGS, [0], [-100], "Row 1, token 0 of y_pred: -100"),
        (ID_SETTINGS, [0], np.full((1, 5), np.nan), "Row 1, token 0 of y_pred: .*NaN"),
        (ID_SETTINGS, [0], np.zeros((1, 4)), r"shape \(1, 4\).*which has 5"),
        ({"classes": ["PER"]}, ["B-LOC"], ["O"], "Row 1, token 0 of y_true: 'LOC' is not one of"),
        ({"ignore": ["LOC"]}, ["B-LOC"], ["O"], "Row 1, token 0 of y_true: ignore lists.*over="),
    ],
)
def test_invalid_row_raises_atomically_with_its_index(settings, true_row, pred_row, message):
    batch = [["B-PER"], true_row, ["O"]], [["B-PER"], pred_row, ["O"]], [0, 1, 1]
    for target in (Entities(**settings), Window(1, template=Entities(**settings))):
        target.update(["B-PER"], ["O"])
        assert_raises_unchanged(target, lambda t=target: t.update_many(*batch), message)
        row_message = message.replace("Row 1", "Row 0")
        assert_raises_unchanged(target, lambda t=target: t.update(true_row, pred_row), row_message)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scheme": "BIO"}, "scheme must be one of.*'BIO'"),
        ({"names": {"O": 0, "B-PER": 1}}, "id2label"),
        ({"names": {0: "O", 2: "B-PER"}}, "id2label"),
        ({"names": set(NAMES)}, "list of tags"),
        ({"names": ["LABEL_0", "LABEL_1"]}, "'LABEL_0'"),
        ({"names": NAMES, "ignore": [0]}, "ignore lists 0.*'O'"),
        ({"ignore": ["B-MISC"]}, "over="),
        ({"over": [1]}, "entity types"),
        ({"positive": "PER"}, "no setting 'positive'"),
    ],
)
def test_invalid_settings_raise(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Entities(**settings)


def test_padding_may_be_a_name_or_a_string():
    with_ids = feed_batch(Entities(names=["[PAD]", *NAMES], ignore=[0]), [[2, 0, 3]], [[2, 1, 3]])
    with_tags = feed_batch(
        Entities(ignore=["X"]), [["B-PER", "X", "I-PER"]], [["B-PER", "O", "I-PER"]]
    )
    assert with_ids.counts() == with_tags.counts() == {"PER": (1, 0, 1)}


@pytest.mark.parametrize("ignored_value", ["PAD", 2])
@pytest.mark.parametrize("y_true", [["B-X", "PAD", "O"], [1, 2, 0], np.array([1, 2, 0])])
def test_padding_name_and_id_are_interchangeable(ignored_value, y_true):
    entities = Entities(names=["O", "B-X", "PAD"], ignore=[ignored_value])
    entities.update(y_true, [1, 1, 0])
    entities.update_many([y_true], [["B-X", "PAD", "O"]])
    assert entities.counts() == {"X": (2, 0, 2)}
    message = "token 2 of y_pred: 2 marks padding"
    assert_raises_unchanged(entities, lambda: entities.update(y_true, [1, 2, 2]), message)


def test_revert_raises_atomically_when_an_entity_was_not_counted():
    entities = feed_batch(Entities(), [["B-PER", "B-LOC"]], [["B-PER", "B-LOC"]])
    for row in (["B-PER", "B-ORG"], ["B-PER", "B-LOC", "B-LOC"]):
        assert_raises_unchanged(entities, lambda r=row: entities.revert(r, r), "Cannot revert")


def test_saved_state_keeps_settings():
    window = Window(5, template=Entities(scheme="IOB2", over=["PER"], **ID_SETTINGS))
    window.update([1, -100, 2, 3], [1, 0, 2, 0])
    for original in (window, window.snapshot()):
        for restored in (from_json(original.to_json()), pickle.loads(pickle.dumps(original))):
            restored.update([2, -100, 1], [2, 0, 0])
            assert (restored.counts(), restored.recall()) == (
                {"LOC": (0, 0, 1), "PER": (1, 0, 2)},
                0.5,
            )
    state = json.loads(window.snapshot().to_json())["state"]
    assert state["rows"] == {"correct": 0, "incorrect": 1}


@pytest.mark.parametrize("settings", [{"scheme": "IOB2"}, {"names": NAMES}, {"ignore": [-100]}])
def test_merge_raises_when_settings_differ(settings):
    left, right = (feed_batch(Entities(**kw), [["O"]], [["O"]]) for kw in ({}, settings))
    assert_raises_unchanged(left, lambda: left.merge(right), f"same {next(iter(settings))}=")
