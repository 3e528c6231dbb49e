"""Queries."""

from river import metrics

from benchmarks.cases import update_pairs
from benchmarks.datasets import generate_pairs
from benchmarks.harness import compare_cases, create_expression_case
from streamprec import Accumulator

MULTICLASS_QUERIES = {
    'f1("macro")': metrics.MacroF1,
    'recall("weighted")': metrics.WeightedRecall,
    'jaccard("micro")': metrics.MicroJaccard,
    "balanced_accuracy()": metrics.BalancedAccuracy,
    "kappa()": metrics.CohenKappa,
    "accuracy()": metrics.Accuracy,
}
BINARY_QUERIES = {"precision()": metrics.Precision, "f1()": metrics.F1, "mcc()": metrics.MCC}
RIVER_PER_CLASS_PRECISION = (
    "list({label: cm.true_positives(label) / cm.sum_col[label] for label in sorted(cm.classes)}"
    ".values())"
)


def compare_queries(class_count, query_count):
    pairs = generate_pairs(30 * class_count, class_count)
    accumulator = update_pairs(Accumulator(), pairs)
    cm = update_pairs(metrics.ConfusionMatrix(), pairs)

    def compare_expressions(title, expression, river_expression, **river_namespace):
        return compare_cases(
            f"{title}, {class_count:,} classes",
            create_expression_case(expression, query_count, accumulator=accumulator),
            {"river": create_expression_case(river_expression, query_count, **river_namespace)},
            operation_count=query_count,
        )

    queries = MULTICLASS_QUERIES | BINARY_QUERIES if class_count == 2 else MULTICLASS_QUERIES
    for query, metric_class in queries.items():
        yield compare_expressions(
            f"`{query}`", f"accumulator.{query}", "metric.get()", metric=metric_class(cm=cm)
        )
    yield compare_expressions(
        '`precision("none")`',
        'list(accumulator.precision("none").values())',
        RIVER_PER_CLASS_PRECISION,
        cm=cm,
    )
    # The two reports are formatted differently, so the totals are compared.
    yield compare_expressions(
        "the printed report",
        "str(accumulator.report()) and accumulator.total",
        "repr(metric) and cm.total_weight",
        metric=metrics.ClassificationReport(cm=cm),
        cm=cm,
    )


def run_benchmarks():
    for class_count, query_count in ((2, 500), (10, 200), (70, 50), (10_000, 5)):
        yield from compare_queries(class_count, query_count)
