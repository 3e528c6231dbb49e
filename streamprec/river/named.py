"""The classes that replace river's. Each is a `Metric` with a fixed measure and average."""

from abc import ABCMeta
from collections.abc import Iterable
from functools import partial
from inspect import Signature, signature
from typing import Any

from river import metrics as river_metrics
from river.metrics.base import BinaryMetric, MultiClassMetric

from streamprec.inputs.labels import Label
from streamprec.river.metric import Metric, Template

type Labels = Iterable[Label] | None


class RiverConstructorMeta(ABCMeta):
    """Makes a constructor also accept river's positional arguments, and `cm`."""

    @property
    def __signature__(cls: Any) -> Signature:
        """The signature of `__init__`, since `inspect` would otherwise report `__call__`'s."""
        return signature(partial(cls.__init__, None))

    def __call__(cls, *args: object, **keywords: object) -> Any:
        positional_count = 1 if "Beta" in cls.__name__ else 0
        has_river_arguments = "cm" in keywords or len(args) > positional_count
        if has_river_arguments and cls.__module__ == __name__:  # Not in a user's subclass.
            river_class = getattr(river_metrics, cls.__name__)
            keywords |= signature(river_class).bind_partial(*args).arguments
            args = ()
            cm = keywords.pop("cm", None)
            if cm is not None:  # Only river's class can count into a shared matrix.
                return river_class(cm=cm, **keywords)
        return super().__call__(*args, **keywords)


class MulticlassScore(Metric, MultiClassMetric, metaclass=RiverConstructorMeta):
    """The base class of the metrics that cover every class."""

    def __init__(
        self,
        *,
        template: Template | None = None,
        classes: Labels = None,
        ignore: Labels = None,
        name: str | None = None,
    ) -> None:
        super().__init__(*self._fixed_query, template, classes=classes, ignore=ignore, name=name)


class MulticlassFBeta(Metric, MultiClassMetric, metaclass=RiverConstructorMeta):
    """The base class of the averaged F-beta scores."""

    def __init__(
        self,
        beta: float,
        *,
        template: Template | None = None,
        classes: Labels = None,
        ignore: Labels = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            *self._fixed_query, template, beta=beta, classes=classes, ignore=ignore, name=name
        )


class BinaryScore(Metric, BinaryMetric, metaclass=RiverConstructorMeta):
    """The base class of the metrics that score `pos_val` against the rest."""

    def __init__(
        self,
        *,
        pos_val: Label = True,
        template: Template | None = None,
        classes: Labels = None,
        ignore: Labels = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            *self._fixed_query,
            template,
            positive=pos_val,
            classes=classes,
            ignore=ignore,
            name=name,
        )

    @property
    def pos_val(self) -> Label:
        """The class that is scored against the rest."""
        return self.positive

    @pos_val.setter
    def pos_val(self, label: Label) -> None:
        self._set_parameter("positive", label)

    def _check_parameters(self) -> None:
        # The average "auto" is valid here: with `pos_val` set, it does not depend on the data.
        if self.positive is None:
            raise ValueError("pos_val must be a class label, not None, which is a missing label.")


class FBeta(BinaryScore):
    """The F-beta score of `pos_val` against the rest."""

    _fixed_query = ("fbeta", "auto")

    def __init__(
        self,
        beta: float,
        *,
        pos_val: Label = True,
        template: Template | None = None,
        classes: Labels = None,
        ignore: Labels = None,
        name: str | None = None,
    ) -> None:
        Metric.__init__(
            self,
            *self._fixed_query,
            template,
            positive=pos_val,
            beta=beta,
            classes=classes,
            ignore=ignore,
            name=name,
        )


class Accuracy(MulticlassScore):
    """The fraction of rows that were predicted correctly."""

    _fixed_query = ("accuracy", None)


class BalancedAccuracy(MulticlassScore):
    """The mean recall of the true classes."""

    _fixed_query = ("balanced_accuracy", None)


class CohenKappa(MulticlassScore):
    """Cohen's kappa: the agreement of labels and predictions, corrected for chance."""

    _fixed_query = ("kappa", None)


class MCC(BinaryScore):
    """The Matthews correlation coefficient of `pos_val` against the rest."""

    _fixed_query = ("mcc", None)
    _fmt = ""


class Precision(BinaryScore):
    """The precision of `pos_val` against the rest."""

    _fixed_query = ("precision", "auto")


class MacroPrecision(MulticlassScore):
    """The precision of each class, averaged with equal weights."""

    _fixed_query = ("precision", "macro")


class MicroPrecision(MulticlassScore):
    """The precision of the pooled counts."""

    _fixed_query = ("precision", "micro")


class WeightedPrecision(MulticlassScore):
    """The precision of each class, averaged by support."""

    _fixed_query = ("precision", "weighted")


class Recall(BinaryScore):
    """The recall of `pos_val` against the rest."""

    _fixed_query = ("recall", "auto")


class MacroRecall(MulticlassScore):
    """The recall of each class, averaged with equal weights."""

    _fixed_query = ("recall", "macro")


class MicroRecall(MulticlassScore):
    """The recall of the pooled counts."""

    _fixed_query = ("recall", "micro")


class WeightedRecall(MulticlassScore):
    """The recall of each class, averaged by support."""

    _fixed_query = ("recall", "weighted")


class F1(BinaryScore):
    """The F1 score of `pos_val` against the rest."""

    _fixed_query = ("f1", "auto")


class MacroF1(MulticlassScore):
    """The F1 score of each class, averaged with equal weights."""

    _fixed_query = ("f1", "macro")


class MicroF1(MulticlassScore):
    """The F1 score of the pooled counts."""

    _fixed_query = ("f1", "micro")


class WeightedF1(MulticlassScore):
    """The F1 score of each class, averaged by support."""

    _fixed_query = ("f1", "weighted")


class MacroFBeta(MulticlassFBeta):
    """The F-beta score of each class, averaged with equal weights."""

    _fixed_query = ("fbeta", "macro")


class MicroFBeta(MulticlassFBeta):
    """The F-beta score of the pooled counts."""

    _fixed_query = ("fbeta", "micro")


class WeightedFBeta(MulticlassFBeta):
    """The F-beta score of each class, averaged by support."""

    _fixed_query = ("fbeta", "weighted")


class Jaccard(BinaryScore):
    """The Jaccard index of `pos_val` against the rest."""

    _fixed_query = ("jaccard", "auto")


class MacroJaccard(MulticlassScore):
    """The Jaccard index of each class, averaged with equal weights."""

    _fixed_query = ("jaccard", "macro")


class MicroJaccard(MulticlassScore):
    """The Jaccard index of the pooled counts."""

    _fixed_query = ("jaccard", "micro")


class WeightedJaccard(MulticlassScore):
    """The Jaccard index of each class, averaged by support."""

    _fixed_query = ("jaccard", "weighted")
