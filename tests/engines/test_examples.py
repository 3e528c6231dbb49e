import pytest

from tests.support import ROOT, run_python

EXPECTED_OUTPUT = {
    "dask_frames.py": "total 1,000,000",
    "lightning_digits.py": "After 3 epochs: auc 0.9",
    "ner_trainer.py": "F1 of 7 sentences: 0.",
    "spark_jobs.py": "3 shards",
    "torch_ranks.py": "total 1,001",
}


@pytest.mark.parametrize(
    "path", sorted((ROOT / "examples" / "engines").glob("*.py")), ids=lambda path: path.name
)
def test_example(path, tmp_path):
    assert EXPECTED_OUTPUT[path.name] in run_python(path, cwd=tmp_path).stdout
