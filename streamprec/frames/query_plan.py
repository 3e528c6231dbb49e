"""The query that a lazy engine runs: group the rows by label pair, then reduce to class counts."""

import math

import narwhals as nw
from narwhals.dtypes import DType

from streamprec.counts.table import FN, FP, TP
from streamprec.frames.engines import EagerFrame, LazyFrame, get_engine_name, group_dask_pairs
from streamprec.inputs.labels import Label
from streamprec.inputs.settings import Settings
from streamprec.inputs.weights import MAX_WEIGHT, read_weight

_TRUTH, _PRED, _WEIGHT = nw.col("truth"), nw.col("pred"), nw.col("weight")
_MAX_UNREDUCED_PAIRS = 10_000  # Collecting this many from Dask is faster than planning a reduction.
_IS_VALID_WEIGHT = _WEIGHT.cast(nw.Float64).is_between(0.0, MAX_WEIGHT)
_STRING_DTYPES = (nw.String, nw.Categorical, nw.Enum)
_INTEGER_DTYPES = (nw.Int8, nw.Int16, nw.Int32, nw.Int64, nw.UInt8, nw.UInt16, nw.UInt32)
_NUMERIC_DTYPES = (nw.Boolean, nw.Float32, nw.Float64, *_INTEGER_DTYPES)


def collect_groups(
    frame: LazyFrame, keys: list[str], settings: Settings, can_reduce: bool, limit: int | None
) -> EagerFrame:
    """Run the query on the columns `truth`, `pred` and `keys`, and any `weight` and `time`.

    The result has one row per label pair or, if it has the column `outcome`, per class and outcome.
    """
    schema, is_dask = frame.collect_schema(), get_engine_name(frame) == "dask"
    is_weighted = "weight" in schema
    if is_weighted:
        dtype = schema["weight"]
        if dtype in _STRING_DTYPES or dtype.is_temporal() or dtype.is_nested():
            raise TypeError(f"The weight column has the dtype {dtype}. Cast it to a number.")
    float_columns = [side for side in ("truth", "pred") if schema[side].is_float()]
    known_labels = (*settings.class_indices, *settings.ignore)
    float_labels = [label for label in known_labels if isinstance(label, float)]
    group_pairs = group_dask_pairs if is_dask else _group_pairs
    groups = group_pairs(frame, [*keys, "truth", "pred"], float_columns, float_labels)

    if not is_dask or len(groups.to_native()) > _MAX_UNREDUCED_PAIRS:
        if can_reduce:
            is_correct = _build_correct_mask(schema["truth"], schema["pred"], settings, is_dask)
            if is_correct is not None:
                groups = _reduce_to_class_counts(groups, keys, is_correct)
        if limit is not None:
            groups = groups.head(limit)
    result = groups.collect()

    if is_weighted and math.inf in result["weight"].to_list():
        for weight in (
            frame.filter(_WEIGHT.is_null() | ~_IS_VALID_WEIGHT).head(1).collect()["weight"]
        ):
            read_weight(weight)  # Raises an error that names the value.
    for side in float_columns:
        is_masked = (nw.col(side) == math.inf).fill_null(False)
        if len(result.filter(is_masked)):  # Restore one score, so that the error can name it.
            first_row = frame.filter(_build_score_mask(side, float_labels)).head(1).collect()
            for score in first_row[side].to_list():
                restored = nw.when(is_masked).then(nw.lit(score)).otherwise(nw.col(side))
                result = result.with_columns(restored.alias(side))
    return result


def _build_score_mask(name: str, float_labels: list[float]) -> nw.Expr:
    column = nw.col(name)
    is_score = column.is_finite() & (column % 1 != 0)
    if float_labels:
        is_score &= ~column.cast(nw.Float64).is_in(float_labels)
    return is_score


def _group_pairs(
    frame: LazyFrame, group_columns: list[str], float_columns: list[str], float_labels: list[float]
) -> LazyFrame:
    """Sum the weights of each group. Infinity replaces scores and invalid weights.

    Scores passed as labels would create one group per row, and a sum would hide a negative weight.
    """
    for name in float_columns:
        is_score = _build_score_mask(name, float_labels)
        masked = nw.when(is_score).then(math.inf).otherwise(nw.col(name))
        frame = frame.with_columns(masked.alias(name))
    aggregations = {"weight": nw.len()}
    if "weight" in frame.collect_schema():
        masked = nw.when(_IS_VALID_WEIGHT).then(_WEIGHT.cast(nw.Float64)).otherwise(math.inf)
        frame = frame.with_columns(weight=masked)
        aggregations["weight"] = _WEIGHT.sum()
    if "period" in group_columns:
        aggregations |= {"first_time": nw.col("time").min(), "time": nw.col("time").max()}
    return frame.group_by(group_columns, drop_null_keys=False).agg(**aggregations)


def _reduce_to_class_counts(pairs: LazyFrame, keys: list[str], is_correct: nw.Expr) -> LazyFrame:
    """Reduce the label pairs, which may be as many as the rows, to TP, FN and FP rows per class.

    An unpivot yields a row for each side of a pair, so the query still scans the data once.
    """
    columns = [*keys, "truth", "pred"]
    sides = pairs.select(*columns, correct=is_correct, truth_side=_WEIGHT, pred_side=_WEIGHT)
    sides = sides.unpivot(
        ["truth_side", "pred_side"], index=[*columns, "correct"], value_name="weight"
    )
    is_truth, correct = nw.col("variable") == "truth_side", nw.col("correct")
    outcomes = sides.filter(is_truth | ~correct).with_columns(
        truth=nw.when(is_truth).then(_TRUTH),
        pred=nw.when(~is_truth).then(_PRED),
        outcome=nw.when(is_truth).then(nw.when(correct).then(TP).otherwise(FN)).otherwise(FP),
    )
    groups = outcomes.group_by(*keys, "outcome", "truth", "pred", drop_null_keys=False)
    return groups.agg(_WEIGHT.sum())


def _build_correct_mask(
    truth_dtype: DType, pred_dtype: DType, settings: Settings, is_dask: bool
) -> nw.Expr | None:
    """Compare labels as Python does, or return None for dtypes that only Python can compare.

    An ignored row counts as correct, so that it affects only the ignored label's counts.
    """
    # pandas categories can have any type, and Dask does not know it before computing.
    string_dtypes = (nw.String,) if is_dask else _STRING_DTYPES
    truth, pred = _TRUTH, _PRED
    if truth_dtype in string_dtypes and pred_dtype in string_dtypes:
        truth = truth.cast(nw.String)
        is_equal = truth == pred.cast(nw.String)
        ignored: list[Label] = [label for label in settings.ignore if isinstance(label, str)]
    elif truth_dtype in _NUMERIC_DTYPES and pred_dtype in _NUMERIC_DTYPES:
        if not is_dask:  # Dask needs no cast, and a cast would raise for its nulls.
            truth = truth.cast(nw.Float64 if truth_dtype.is_float() else nw.Int64)
            pred = pred.cast(nw.Float64 if pred_dtype.is_float() else nw.Int64)
        is_equal = truth == pred
        has_floats = truth_dtype.is_float() or pred_dtype.is_float()
        if has_floats and nw.Int64 in (truth_dtype, pred_dtype):
            # They were compared as floats, which above 2**53 lose up to 11 low-order bits.
            is_equal &= (truth % 2048 - pred % 2048) % 2048 == 0
        number_type, bound = (float, 1e308) if truth_dtype.is_float() else (int, 2**63)
        ignored = [
            number_type(label)
            for label in settings.ignore
            if isinstance(label, int | float) and abs(label) < bound and number_type(label) == label
        ]
    else:
        return None
    is_ignored = _TRUTH.is_null()
    if truth_dtype.is_float():
        is_ignored |= _TRUTH.is_nan()
    if ignored:
        is_ignored |= truth.is_in(ignored)
    return (is_ignored | is_equal).fill_null(False)
