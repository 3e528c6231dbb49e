"""Parsing of tag sequences, given as tags, ids or logits, and decoding of their entities."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from streamprec.inputs.arrays import Array, Indices, check_length, get_shape, to_array, to_vector
from streamprec.inputs.columns import Column, concatenate_ranges, factorize, read_column
from streamprec.inputs.curve_settings import check_same_settings
from streamprec.inputs.labels import Label, canonicalize, format_value
from streamprec.inputs.ranking import find_argmax_on_device
from streamprec.inputs.settings import Over, Settings

type Scheme = Literal["IOB2", "IOBES", "BILOU"] | None
type TagNames = Mapping[int, str] | Mapping[str, str] | Iterable[str] | None


class Tag(NamedTuple):
    text: str
    entity_type: str
    """Empty for "O"."""

    flags: int


_PREFIXES = {None: "BIES", "IOB2": "BI", "IOBES": "BIES", "BILOU": "BILU"}
_TAG_PATTERN = re.compile(r"O|[BIESLU](-.+)?")

# A token's code has the flags of its prefix, and above them the index of its type. "O" is 0.
_JOINS_NEXT, _JOINS_PREVIOUS, _FLAG_BITS = 1, 2, 2


@lru_cache(maxsize=4096)
def _parse_tag(text: str, scheme: Scheme) -> Tag:
    if text == "O":
        return Tag(text, "", 0)
    if not (_TAG_PATTERN.fullmatch(text) and text[0] in _PREFIXES[scheme]):
        raise ValueError(
            f"With scheme={scheme!r}, a tag is 'O' or has one of the prefixes "
            f"{', '.join(_PREFIXES[scheme])}, as in 'B-PER'; got {format_value(text)}. Pass the "
            "scheme of the tags. If it marks padding in y_true, list it in ignore=."
        )
    flags = _JOINS_NEXT * (text[0] in "BI") | _JOINS_PREVIOUS * (text[0] in "IEL")
    return Tag(text, text[2:] or "_", flags)


class TagSettings(Settings):
    """`classes` and `over` list entity types. `ignore` lists the true values of padding tokens."""

    UNDECLARED_HINT = "Add it to classes=."

    def __init__(
        self,
        scheme: Scheme,
        names: TagNames,
        classes: Iterable[str] | None,
        ignore: Iterable[Label],
        over: Over | None,
    ) -> None:
        super().__init__(classes, None, ignore, over)
        if scheme not in (schemes := list(_PREFIXES)):
            raise ValueError(f"scheme must be one of {schemes}, not {format_value(scheme)}.")
        self.scheme, self.names = scheme, None if names is None else _read_names(names)
        name_by_id: dict[Label, str] = dict(enumerate(self.names or ()))
        for value in self.ignore:
            if _TAG_PATTERN.fullmatch(tag := str(name_by_id.get(value, value))):
                raise ValueError(
                    f"ignore lists {format_value(value)}, but dropping the tokens tagged {tag!r} "
                    "would change the spans. List only padding, such as -100. To leave out an "
                    "entity type, list the others in over=."
                )
        # A name and its id are interchangeable in `ignore`, as they are in a batch.
        padding_names = {name_by_id.get(value, value) for value in self.ignore}
        padding_ids = {tag_id for tag_id, name in name_by_id.items() if name in padding_names}
        self.padding_values = padding_names | padding_ids
        self._tag_by_value: dict[Label, Tag] = {}
        for tag_id, name in name_by_id.items():
            if tag_id not in padding_ids:
                self._tag_by_value[tag_id] = self._tag_by_value[name] = self._read_tag(name)

    def to_keywords(self) -> dict[str, Any]:
        keywords = super().to_keywords()
        del keywords["positive"]
        return keywords | {"scheme": self.scheme, "names": self.names and list(self.names)}

    @property
    def is_default(self) -> bool:
        return super().is_default and self.scheme is None and self.names is None

    def check_compatible(self, other: Settings) -> None:
        super().check_compatible(other)
        check_same_settings(self, other, ("scheme", "names"))

    def read_class_argument(self, name: str, value: object) -> Label:
        if not isinstance(value, str):
            raise TypeError(f"{name} needs entity types, such as 'PER', not {format_value(value)}.")
        return super().read_class_argument(name, value)

    def resolve_tag(self, value: object) -> Tag:
        """Return the tag for a tag or an id, or raise."""
        label = canonicalize(value)
        if tag := self._tag_by_value.get(label):
            return tag
        if label in self.padding_values:
            raise ValueError(
                f"{format_value(label)} marks padding, but the true tag does not. Replace it with "
                "a tag, such as 'O'."
            )
        if self.names is None and isinstance(label, str):
            return self._read_tag(str(label))
        if label is None:
            raise ValueError("The tag is missing, or a logit is NaN. Fix or drop that row.")
        if self.names is None:
            problem = "is not a tag, such as 'B-PER'. For ids, pass names=id2label"
        else:
            problem = f"is not a tag in names={format_value(self.names)}, or the id of one"
        raise ValueError(
            f"{format_value(label)} {problem}. If it marks padding in y_true, list it in ignore=."
        )

    def _read_tag(self, text: str) -> Tag:
        _, entity_type, _ = tag = _parse_tag(text, self.scheme)
        if entity_type and not self.is_unrestricted and self.resolve_class(entity_type) is None:
            raise ValueError(
                f"ignore lists the entity type {format_value(entity_type)}, but it is for padding "
                "tokens. To leave out a type, list the others in over=."
            )
        return tag


def _read_names(names: object) -> tuple[str, ...]:
    """Return the tags in the order of their ids. A mapping that came from JSON has string keys."""
    tags: list[Any] = []
    if isinstance(names, Mapping):
        tags = [names.get(tag_id, names.get(str(tag_id))) for tag_id in range(len(names))]
    elif isinstance(names, Iterable) and not isinstance(names, str | set | frozenset):
        tags = list(names)
    if not (tags and all(isinstance(tag, str) for tag in tags)):
        raise ValueError(
            "names must be a list of tags, or a mapping from the ids 0, 1, 2... to tags such as "
            f"id2label; got {format_value(names)}."
        )
    return tuple(map(str, tags))


class _Vocabulary:
    """The codes of one batch's tags, which y_true and y_pred share."""

    def __init__(self) -> None:
        self.index_by_type = {"": 0}
        self.tag_by_code: dict[int, str] = {}

    def encode_tag(self, tag: Tag) -> int:
        type_index = self.index_by_type.setdefault(tag.entity_type, len(self.index_by_type))
        code = type_index << _FLAG_BITS | tag.flags
        self.tag_by_code[code] = tag.text
        return code


class TagRows:
    """A batch's y_true or y_pred. Row i is `codes[offsets[i]:offsets[i + 1]]`."""

    def __init__(self, codes: Array, offsets: Indices, vocabulary: _Vocabulary) -> None:
        self.codes, self.offsets, self.vocabulary = codes, offsets, vocabulary

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, rows: Array | slice) -> TagRows:
        starts = self.offsets[:-1][rows]
        lengths = self.offsets[1:][rows] - starts
        offsets = np.concatenate(([0], lengths.cumsum()))
        return TagRows(
            self.codes.take(concatenate_ranges(starts, lengths)), offsets, self.vocabulary
        )

    def tolist(self) -> list[tuple[str, ...]]:
        tags = list(map(self.vocabulary.tag_by_code.__getitem__, self.codes.tolist()))
        return [tuple(tags[start:stop]) for start, stop in pairwise(self.offsets.tolist())]


def read_tag_rows(y_true: object, y_pred: object, settings: TagSettings) -> tuple[TagRows, TagRows]:
    """Validate `y_true` and `y_pred`, and drop the tokens whose true value is ignored."""
    truth, lengths = _flatten_rows(y_true, "y_true", settings)
    pred, pred_lengths = _flatten_rows(y_pred, "y_pred", settings)
    check_length("y_pred", len(pred_lengths), len(lengths))
    if lengths != pred_lengths:
        row = next(row for row, length in enumerate(lengths) if length != pred_lengths[row])
        raise ValueError(
            f"Row {row} has {lengths[row]:,} tokens in y_true, but {pred_lengths[row]:,} in "
            "y_pred. Pass one predicted tag for each true tag."
        )
    offsets = np.fromiter(accumulate(lengths, initial=0), np.intp, len(lengths) + 1)
    vocabulary, kept_offsets = _Vocabulary(), offsets
    kept_indices: Indices | slice = slice(None)
    if settings.ignore:
        is_kept = [
            canonicalize(value) not in settings.padding_values for value in truth.values or ()
        ]
        kept_indices = np.array(is_kept).take(truth.codes).nonzero()[0]
        kept_offsets = kept_indices.searchsorted(offsets)

    def encode_tokens(tokens: Column, name: str) -> TagRows:
        values, value_indices = tokens.values or [], tokens.codes[kept_indices]
        codes = np.zeros(len(values), np.int32)
        for index in np.bincount(value_indices).nonzero()[0].tolist():  # Only the kept values.
            try:
                codes[index] = vocabulary.encode_tag(settings.resolve_tag(values[index]))
            except (TypeError, ValueError) as error:
                token_index = np.arange(len(tokens))[kept_indices][
                    (value_indices == index).argmax()
                ]
                row = offsets.searchsorted(token_index, "right") - 1
                location = f"Row {row}, token {token_index - offsets[row]} of {name}"
                raise type(error)(f"{location}: {error}") from None
        return TagRows(codes.take(value_indices), kept_offsets, vocabulary)

    return encode_tokens(truth, "y_true"), encode_tokens(pred, "y_pred")


def _flatten_rows(container: object, name: str, settings: TagSettings) -> tuple[Column, list[int]]:
    """Return the tokens, with their distinct values, and the length of each row."""
    if hasattr(container, "__array__"):
        container = array = _read_array(container, name, settings, ndim=2)
        if array.ndim == 2:
            tokens = Column(*read_column(array.ravel(), name).factorize())
            return tokens, [array.shape[1]] * len(array)
    values: list[Label] = []
    lengths = []
    for index, row in enumerate(to_vector(container, name)):
        if type(row) is not list:
            if hasattr(row, "__array__"):
                row = _read_array(row, name, settings, ndim=1).tolist()
            if not isinstance(row, list | tuple):
                raise TypeError(
                    f"Row {index} of {name} is {format_value(row)}, not a list of tags. Pass one "
                    "sequence to update(), or a list of sequences to update_many()."
                )
        values += row
        lengths.append(len(row))
    try:
        return Column(*factorize(values)), lengths
    except TypeError:  # An unhashable value.
        index = next(i for i, x in enumerate(values) if type(x) is tuple or x.__hash__ is None)
        raise TypeError(
            f"Row {np.cumsum(lengths).searchsorted(index, 'right')} of {name} contains "
            f"{format_value(values[index])}, not a tag or an id. Pass a batch to update_many(), "
            "and logits as an array or a tensor."
        ) from None


def _read_array(container: Any, name: str, settings: TagSettings, ndim: int) -> Array:
    """Convert tags or ids with up to `ndim` axes, or reduce logits with one more to ids."""
    shape = get_shape(container)
    if len(shape) <= ndim:
        return to_array(container)
    if name != "y_pred" or len(shape) > ndim + 1 or shape[-1] != len(settings.names or ()):
        raise ValueError(
            f"{name} has shape {shape}, but update_many takes (batch, token), and update takes "
            "(token,). Logits in y_pred add a last axis with a column for each tag in names=, "
            f"which has {len(settings.names or ())}."
        )
    if hasattr(type(container), "detach"):
        ids, has_nan = map(to_array, find_argmax_on_device(container.detach().flatten(0, -2)))
    else:
        logits = np.ma.filled(container, np.nan).reshape(-1, shape[-1])
        ids = logits.argmax(axis=1)  # NaN counts as the maximum.
        has_nan = np.isnan(logits[np.arange(len(ids)), ids])
    return (np.where(has_nan, np.nan, ids) if has_nan.any() else ids).reshape(shape[:-1])


class Spans(NamedTuple):
    """The token range and the type of each entity. `end_indices` are inclusive."""

    start_indices: Indices
    end_indices: Indices
    types: Column


def decode_entities(truth: TagRows, pred: TagRows, scheme: Scheme) -> Spans:
    """Return the entities in the tokens of `truth` followed by those of `pred`, in order."""
    codes = np.concatenate((truth.codes, pred.codes))
    # Item i says whether the tokens i - 1 and i have one type, and prefixes that join them.
    is_joined = np.empty(len(codes) + 1, np.bool_)
    np.equal(codes[:-1] | _JOINS_PREVIOUS, codes[1:] | _JOINS_NEXT, out=is_joined[1:-1])
    is_joined[truth.offsets] = is_joined[len(truth.codes) :][pred.offsets] = False
    has_type = codes.astype(np.bool_)
    start_indices = (has_type > is_joined[:-1]).nonzero()[0]
    end_indices = (has_type > is_joined[1:]).nonzero()[0]
    if scheme is not None:
        unmatched_flags = codes.take(start_indices) & _JOINS_PREVIOUS
        if scheme != "IOB2":  # It has no prefix for the last token.
            unmatched_flags |= codes.take(end_indices) & _JOINS_NEXT
        is_valid = unmatched_flags == 0
        start_indices, end_indices = start_indices[is_valid], end_indices[is_valid]
    types = Column(codes.take(start_indices) >> _FLAG_BITS, list(truth.vocabulary.index_by_type))
    return Spans(start_indices, end_indices, types)
