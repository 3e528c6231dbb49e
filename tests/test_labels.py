"""Labels and keys that are similar but distinct, or equal but of different types."""

import enum
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamprec import Accumulator, Grouped, from_json
from tests.support import assert_raises_unchanged, count_batch, count_pairs

Color = enum.Enum("Color", {"RED": "red"})
DAY = datetime(2030, 1, 1)
LARGE_INTEGER = 2**53
BATCH_LENGTHS = pytest.mark.parametrize("repeat_count", [1, 3, 255, 256, 300, 2100])


@pytest.mark.parametrize(
    ("y_true", "y_pred"),
    [
        (pd.Timestamp(DAY), np.datetime64("2030-01-01", "D")),
        (DAY, DAY.replace(tzinfo=UTC)),
        (DAY.date(), "2030-01-01"),
        (Color.RED, "red"),
        (1, (1,)),
        (1, timedelta(1)),
        (uuid.UUID(int=1), str(uuid.UUID(int=1))),
    ],
    ids=str,
)
def test_update_and_merge_raise_when_label_types_are_incompatible(y_true, y_pred):
    acc = Accumulator()
    assert_raises_unchanged(acc, lambda: acc.update(y_true, y_pred), "could never match")
    assert_raises_unchanged(
        acc, lambda: acc.update_many([y_true] * 300, [y_pred] * 300), "could never match"
    )
    acc.update(y_true, y_true)
    assert_raises_unchanged(acc, lambda: acc.update(y_pred, y_pred), "could never match")
    assert_raises_unchanged(
        acc, lambda: acc.merge(count_pairs([y_pred], [y_pred])), "could never match"
    )


def test_equal_datetimes_of_different_types_are_one_class():
    labels = [DAY, pd.Timestamp(DAY), np.datetime64(DAY, "ns"), pa.scalar(DAY)]
    assert count_batch(labels, labels[::-1]).recall("none") == {DAY: 1}


def test_update_raises_when_ignore_lists_the_value_of_an_enum_label():
    with pytest.raises(TypeError, match="ignore lists 'red'"):
        count_pairs([Color.RED], [Color.RED], ignore=["red"])


@pytest.mark.parametrize(
    "enum_type",
    [enum.StrEnum("Text", {"A": "a", "B": "b"}), enum.IntEnum("Number", {"A": 1, "B": 2})],
)
def test_str_and_int_enums_are_serialized_as_their_values(enum_type):
    loaded = from_json(
        count_pairs(list(enum_type), [enum_type.A] * 2, positive=enum_type.A).to_json()
    )
    assert repr(loaded.classes) == repr([enum_type.A.value, enum_type.B.value])
    assert loaded.precision() == 0.5


class SeriesSubclass(pd.Series):
    pass


@BATCH_LENGTHS
@pytest.mark.parametrize(
    "container",
    [
        lambda y: SeriesSubclass(y, dtype="Int64"),
        lambda y: nw.from_native(pd.Series(y, dtype="Int64"), series_only=True),
        lambda y: nw.from_native(pl.Series(y), series_only=True),
        lambda y: nw.from_native(pl.DataFrame({"y": y})),
    ],
)
def test_large_integers_stay_distinct_in_a_column_with_nulls(container, repeat_count):
    acc = count_batch(
        [LARGE_INTEGER] * 3 * repeat_count,
        container([LARGE_INTEGER, LARGE_INTEGER + 1, None] * repeat_count),
    )
    assert acc == count_pairs(
        [LARGE_INTEGER] * 3, [LARGE_INTEGER, LARGE_INTEGER + 1, None], [repeat_count] * 3
    )


@BATCH_LENGTHS
@pytest.mark.parametrize(
    "create_array",
    [
        lambda repeat_count: pa.chunked_array(
            pl.Series(["a"] * repeat_count, dtype=pl.Categorical)
        ),
        lambda repeat_count: pa.array([bytes(16)] * repeat_count, pa.uuid()),
        lambda repeat_count: pa.array([Decimal(7)] * repeat_count, pa.decimal64(5, 0)),
        lambda repeat_count: pa.array([date(2030, 1, 1)] * repeat_count),
        lambda repeat_count: pa.chunked_array(
            [
                pa.array(chunk).dictionary_encode("encode")
                for chunk in (["a"] * repeat_count, ["b", None])
            ]
        ),
    ],
    ids=["categorical", "uuid", "decimal", "date", "dictionaries"],
)
def test_batch_equals_row_updates_for_arrow_types(create_array, repeat_count):
    array = create_array(repeat_count)
    rows = array.to_pylist()
    assert count_batch(array, array, ignore=[None]) == count_pairs(rows, rows, ignore=[None])


@BATCH_LENGTHS
@pytest.mark.parametrize("container", [list, pd.Series, pl.Series, pa.array])
def test_ambiguous_daylight_saving_times_are_distinct_keys(container, repeat_count):
    instants = [datetime(2030, 10, 27, hour, tzinfo=UTC) for hour in (0, 1)]
    keys = [instant.astimezone(ZoneInfo("Europe/Paris")) for instant in instants]
    column = pa.array(instants * repeat_count, pa.timestamp("us", "Europe/Paris"))
    key_columns = {
        list: keys * repeat_count,
        pd.Series: column.to_pandas(),
        pl.Series: pl.from_arrow(column),
    }
    grouped = Grouped()
    grouped.update_many(
        key_columns.get(container, column), [1, 1] * repeat_count, [1, 0] * repeat_count
    )
    assert grouped.score("accuracy") == dict(zip(instants, [1, 0]))
    assert [grouped[key].accuracy() for key in keys] == [1, 0]
    assert from_json(grouped.to_json()) == grouped


@BATCH_LENGTHS
def test_zero_weight_row_is_not_validated(repeat_count):
    acc = count_batch(
        [1] * repeat_count + [[2]], [1] * repeat_count + [{3}], [1] * repeat_count + [0]
    )
    assert acc == count_pairs([1], [1], [repeat_count])
