"""An accumulator as the state of a `torchmetrics.Metric`: copied, merged, synced and saved."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import torch
import torchmetrics
from torch import Tensor, distributed
from torchmetrics.utilities.distributed import gather_all_tensors
from torchmetrics.utilities.exceptions import TorchMetricsUserError

from streamprec.inputs.class_scores import ClassSettings
from streamprec.inputs.labels import format_value
from streamprec.scopes.base import SingleSummaryScope
from streamprec.scopes.scalar_metric import create_empty
from streamprec.serialization.loading import from_json
from streamprec.summaries.base import BaseAccumulator, get_state
from streamprec.torch.gather import all_gather, is_distributed

ALL_RANKS = -1
_UPDATE_ATTRIBUTES = frozenset({"_computed", "_update_count", "_received_update_count"})

type SyncFunction = Callable[..., list[Tensor]]


class AccumulatorMetric(torchmetrics.Metric):  # type: ignore[misc]
    """A metric whose state is `accumulator`.

    `Running`, compute groups and `metric_state` see only the tensors that `add_state` registered.
    So the state `counts` is a property that serializes the accumulator on demand. The overrides
    below keep torchmetrics from reading it on any other path, since that costs O(state).
    """

    accumulator: Any

    _received_update_count: float
    """The updates that reached `accumulator`. Infinite if a wrapper or group supplied `counts`."""

    def __init__(self, accumulator: BaseAccumulator, **options: object) -> None:
        super().__init__(**options)
        self.accumulator = accumulator
        self._is_saved = False
        self._register_states()

    def __setattr__(self, name: str, value: object) -> None:
        if name in _UPDATE_ATTRIBUTES:  # `torch.nn.Module` would take a fifth of a small update.
            self.__dict__[name] = value
        else:
            super().__setattr__(name, value)

    def _register_states(self) -> None:
        accumulator = self.accumulator
        # MetricCollection groups metrics whose states are equal, and then copies those states on
        # every update. NaN equals nothing, so only explicit compute groups have that cost.
        # `_apply` never moves the defaults, so they must not be on a default device such as "meta".
        self.add_state("grouping_guard", torch.tensor(torch.nan, device="cpu"), "max")
        self.add_state("counts", torch.empty(0, dtype=torch.uint8, device="cpu"), "cat")
        self.accumulator = accumulator  # add_state assigned the empty default.
        self._received_update_count = self._update_count

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__(state)
        if "counts" not in self._defaults:  # A pickle of format version 2.
            self._register_states()
            if (local_accumulator := self.__dict__.pop("_own")) is not None:
                self._cache = {"accumulator": local_accumulator}

    @property
    def counts(self) -> Tensor:
        """The accumulator's JSON as a tensor of bytes, which is empty if there are no rows."""
        return _encode_accumulator(self.accumulator).to(self.device)

    @counts.setter
    def counts(self, encoded: Tensor) -> None:
        self.accumulator = self._decode_compatible(encoded)
        self._received_update_count = math.inf

    @property
    def rank(self) -> int:
        """The rank whose rows `accumulator` holds, or -1 if it holds those of every rank."""
        return distributed.get_rank() if is_distributed() and not self._is_synced else ALL_RANKS

    def _increment_update_count(self, count: int) -> None:
        self._update_count += count
        self._received_update_count += count

    def _check_compute_group(self) -> None:
        """Raise if a compute group copied another metric's `_update_count`, but no `counts`."""
        if self._update_count > self._received_update_count:
            raise ValueError(
                f"This metric received {self._received_update_count} of its compute group's "
                f"{self._update_count} updates, since the group's first metric is not a streamprec "
                "Metric. List the two kinds in separate compute_groups, or omit compute_groups."
            )

    def _decode_compatible(self, encoded: Tensor | str) -> BaseAccumulator:
        """Return the accumulator in `encoded`, or raise if it cannot replace `accumulator`."""
        local = self._get_local_accumulator()
        if not len(encoded):
            return create_empty(local)
        decoded = _decode_accumulator(encoded)
        actual, expected = get_state(decoded), get_state(local)
        if actual.title != expected.title:
            raise ValueError(
                f"The counts are of another kind: {actual.title}, but this metric has "
                f"{expected.title}. Share or load counts only between metrics with equal "
                "templates. Take the state_dict of a Window or Fading outside sync_context()."
            )
        if isinstance(actual.settings, ClassSettings):  # Format version 2 ranks raw logits.
            expected = get_state(create_empty(local, _raw_logits=actual.settings.ranks_raw_logits))
        actual_settings = actual.settings.to_keywords()
        expected_settings = expected.settings.to_keywords()
        if actual_settings != expected_settings:
            raise ValueError(
                f"The counts have the settings {actual_settings}, but this metric has "
                f"{expected_settings}. Share or load counts only between metrics with equal "
                "settings."
            )
        return decoded

    def _get_local_accumulator(self) -> BaseAccumulator:
        local: BaseAccumulator = self._cache["accumulator"] if self._is_synced else self.accumulator
        return local

    def _check_unsynced(self, method_name: str) -> None:
        if self._is_synced:
            raise TorchMetricsUserError(
                f"{method_name}() on a synced metric would lose its rows. Call unsync() first."
            )

    def reset(self) -> None:
        """Clear the counts."""
        self.accumulator = create_empty(self._get_local_accumulator())
        super().reset()
        self._received_update_count = 0

    def merge_state(self, incoming_state: object) -> None:
        """Add the counts of another streamprec metric, or of its `metric_state` or `state_dict`."""
        if isinstance(incoming_state, AccumulatorMetric):
            self._merge_accumulator(incoming_state.accumulator)
            self._increment_update_count(incoming_state.update_count)
        elif isinstance(incoming_state, Mapping) and "counts" in incoming_state:
            self._reduce_states(incoming_state)
            self._increment_update_count(1)
        else:
            raise ValueError(
                "incoming_state must be a streamprec Metric, or its metric_state or state_dict(), "
                f"not {format_value(incoming_state)}."
            )

    def _reduce_states(self, incoming_state: Mapping[str, Tensor | str]) -> None:
        self._received_update_count = math.inf
        if len(encoded := incoming_state["counts"]):
            self._merge_accumulator(_decode_accumulator(encoded))

    def _merge_accumulator(self, other: BaseAccumulator) -> None:
        self._check_unsynced("merge_state")
        if isinstance(self.accumulator, SingleSummaryScope):
            raise TypeError(
                f"{get_state(self.accumulator).title} cannot merge counts, which Running and "
                "merge_state() require. Use a template without Window or Fading."
            )
        self.accumulator.merge(other)
        self._computed = None

    def _copy_state_dict(self) -> dict[str, BaseAccumulator]:
        return {"accumulator": self.accumulator}  # `sync` stores this, and `unsync` assigns it.

    def _sync_dist(
        self, dist_sync_fn: SyncFunction | None = None, process_group: object = None
    ) -> None:
        self.accumulator = self._gather_ranks(self.accumulator, dist_sync_fn, process_group)

    def _gather_ranks(
        self,
        accumulator: BaseAccumulator,
        dist_sync_fn: SyncFunction | None,
        process_group: object = None,
    ) -> BaseAccumulator:
        """Return a new summary with the counts that `accumulator` has on every rank."""
        if isinstance(accumulator, SingleSummaryScope):
            accumulator = accumulator.snapshot()
        group = process_group or self.process_group
        if dist_sync_fn is None or dist_sync_fn is gather_all_tensors:
            return all_gather(accumulator, group)
        gathered = dist_sync_fn(_encode_accumulator(accumulator).to(self.device), group=group)
        shards = [_decode_accumulator(encoded) for encoded in gathered if len(encoded)]
        return create_empty(accumulator).merge(*shards)

    def _apply(self, fn: Callable[[Tensor], Tensor], exclude_state: Sequence[str] = ()) -> Self:
        super()._apply(fn, (*exclude_state, "grouping_guard", "counts"))
        return self

    def __hash__(self) -> int:
        return id(self)

    def persistent(self, mode: bool = False) -> None:
        """Set whether the `state_dict` of a parent module includes the counts."""
        self._is_saved = mode

    def _save_to_state_dict(
        self, destination: dict[str, object], prefix: str, keep_vars: bool
    ) -> None:
        # Lightning saves before it resets an epoch's metrics, so by default a model has none.
        if self._is_saved or not prefix:
            # torch.distributed.checkpoint requires each key to be an attribute. It loads a tensor
            # only into one of equal size, so the counts are text.
            destination[f"{prefix}counts"] = self.accumulator.to_json()
            destination[f"{prefix}rank"] = self.rank

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: object) -> None:
        if f"{prefix}counts" in state_dict:
            saved = self._decode_compatible(state_dict.pop(f"{prefix}counts"))
            rank = state_dict.pop(f"{prefix}rank", ALL_RANKS)
            current_rank = distributed.get_rank() if is_distributed() else max(rank, 0)
            if rank not in (ALL_RANKS, current_rank) and not get_state(saved).is_empty():
                raise ValueError(
                    f"These are the counts of rank {rank} alone, so on rank {current_rank} they "
                    "would count twice. Take the state_dict on every rank inside "
                    "metric.sync_context()."
                )
            self.reset()
            # Counts that were gathered from all ranks are loaded on rank 0 only.
            self.accumulator = saved if max(rank, 0) == current_rank else create_empty(saved)
            self._increment_update_count(1)
        super()._load_from_state_dict(state_dict, prefix, *args)


def _encode_accumulator(accumulator: BaseAccumulator) -> Tensor:
    if get_state(accumulator).is_empty():
        return torch.empty(0, dtype=torch.uint8, device="cpu")
    return torch.frombuffer(bytearray(accumulator.to_json().encode()), dtype=torch.uint8)


def _decode_accumulator(encoded: Tensor | str) -> BaseAccumulator:
    """Read a state dict's text, or a tensor of bytes that `set_dtype` may have converted."""
    if isinstance(encoded, Tensor):
        encoded = encoded.to("cpu", torch.uint8).numpy().tobytes()
    accumulator: BaseAccumulator = from_json(encoded)
    return accumulator
