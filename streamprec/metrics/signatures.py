"""The names of the averages and the measures, and the signatures of the averaged ones."""

from typing import Literal, Protocol, TypedDict, Unpack, get_args, overload

from streamprec.inputs.labels import Label
from streamprec.inputs.settings import Over

type Average = Literal["auto", "binary", "macro", "weighted", "micro", "samples"]
type PerClass = Literal["none"] | None

type AveragedMeasure = Literal[
    "precision", "recall", "f1", "fbeta", "jaccard", "fowlkes_mallows", "goodness", "specificity"
]
type LabelMeasure = (
    AveragedMeasure | Literal["accuracy", "balanced_accuracy", "geometric_mean", "kappa", "mcc"]
)
type ComparisonMeasure = LabelMeasure | Literal["mcnemar", "difference", "kappa_t", "kappa_m"]
type AreaMeasure = Literal["average_precision", "roc_auc"]
type CurveMeasure = (
    AreaMeasure
    | Literal["log_loss", "brier", "calibration_error"]
    | Literal["precision_at_recall", "recall_at_precision", "best_threshold", "minimize_cost"]
)

AVERAGED_MEASURES: tuple[str, ...] = get_args(AveragedMeasure.__value__)


class QueryKeywords(TypedDict, total=False):
    positive: Label
    over: Over | None
    zero_division: float


class BetaKeywords(QueryKeywords, total=False):
    beta: float


class AveragedQuery[Scalar, ByClass](Protocol):
    """A bound measure, which returns a value for each class under the average "none"."""

    @overload
    def __call__(self, average: Average = ..., **keywords: Unpack[QueryKeywords]) -> Scalar: ...
    @overload
    def __call__(self, average: PerClass, **keywords: Unpack[QueryKeywords]) -> ByClass: ...


class BetaQuery[Scalar, ByClass](Protocol):
    @overload
    def __call__(self, average: Average = ..., **keywords: Unpack[BetaKeywords]) -> Scalar: ...
    @overload
    def __call__(self, average: PerClass, **keywords: Unpack[BetaKeywords]) -> ByClass: ...
