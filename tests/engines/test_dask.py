import os
import sys

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster

from streamprec import Curve, Window, accumulate
from tests.frame_checks import FLOAT_PRECISION_LIMIT, LazyFrameChecks, to_pandas
from tests.support import count_batch, feed_batch


def start_client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


shared_client = pytest.fixture(start_client, scope="module", name="shared_client")
client = pytest.fixture(
    start_client, name="client"
)  # For the tests that kill or patch their workers.


@pytest.fixture(params=["sync", "threads", "cluster"])
def scheduler(request, monkeypatch):
    if request.param != "threads":  # Force the reduction to class counts.
        monkeypatch.setattr("streamprec.frames.query_plan._MAX_UNREDUCED_PAIRS", -1)
    scheduler = request.param
    if scheduler == "cluster":
        scheduler = request.getfixturevalue("shared_client")
    with dask.config.set(scheduler=scheduler):
        yield


@pytest.mark.usefixtures("scheduler")
class TestDask(LazyFrameChecks):
    @pytest.fixture
    def create_frame(self):
        def convert_table(table):
            data = to_pandas(table)
            half = len(data) // 2
            partitions = data[:half], data[:0], data[half:]
            has_vectors = any(pa.types.is_nested(field.type) for field in table.schema)
            with dask.config.set({"dataframe.convert-string": not has_vectors}):
                return dd.concat([dd.from_pandas(partition, 1) for partition in partitions])

        return convert_table

    def test_partitions_with_different_dtypes(self):
        limit = FLOAT_PRECISION_LIMIT
        partitions = [
            pd.DataFrame({"t": [limit + 1, 1], "p": [limit + 1, limit]}),
            pd.DataFrame({"t": [1, 1], "p": [1, np.nan]}),
        ]
        frame = dd.from_delayed(
            [dask.delayed(partition) for partition in partitions],
            partitions[0][:0],
            verify_meta=False,
        )
        expected = count_batch([limit + 1, 1, 1, 1], [limit + 1, limit, 1, None])
        assert accumulate(frame, "t", "p") == expected

    @pytest.mark.parametrize("name", ["truth", "pred", "t"])
    def test_the_index_may_have_any_name(self, name):
        data = pd.DataFrame({"t": [1, 0], "p": [1, 1]}).rename_axis(name)
        assert accumulate(dd.from_pandas(data, 2), "t", "p") == count_batch([1, 0], [1, 1])

    def test_identical_and_cached_partitions_count_each_time(self):
        frame = dd.from_pandas(pd.DataFrame({0: [1, 0], 1: [1, 1]}), 1).persist()
        for _ in range(2):
            assert accumulate(dd.concat([frame, frame]), 0, 1) == count_batch([1, 0], [1, 1], 2)


def test_each_partition_is_read_once():
    reads = []

    def read_partition(i):
        reads.append(i)
        return pd.DataFrame({"t": [i, 0], "p": [0, 0], "w": [1.0, 2.0]})

    frame = dd.from_map(read_partition, range(4), meta=read_partition(0)[:0])
    reads.clear()
    with dask.config.set(scheduler="sync"):
        assert accumulate(frame, "t", "p", "w").total == 12
    assert sorted(reads) == [0, 1, 2, 3]


def create_crashing_frame(marker_path, partition_count, create_columns):
    """Return a frame whose third-to-last partition kills the first worker that reads it."""

    def read_partition(i):
        if i == partition_count - 3 and not marker_path.exists():
            marker_path.touch()
            os._exit(1)
        return pd.DataFrame(create_columns(i))

    return dd.from_map(read_partition, range(partition_count), meta=read_partition(0)[:0])


def test_a_killed_worker_loses_no_rows_and_workers_do_not_import_streamprec(client, tmp_path):
    frame = create_crashing_frame(tmp_path / "killed", 8, lambda i: {"t": [i, 0], "p": [i, 1]})
    with dask.config.set(scheduler=client):
        acc = accumulate(frame, "t", "p")
    assert (tmp_path / "killed").exists()
    assert acc == count_batch([*range(8), *[0] * 8], [*range(8), *[1] * 8])
    assert not any(client.run(lambda: "streamprec" in __import__("sys").modules).values())


def test_a_killed_worker_loses_no_rows_of_a_curve(client, tmp_path):
    frame = create_crashing_frame(
        tmp_path / "killed", 20, lambda i: {"t": [1, 0], "s": [i / 20, 0.5]}
    )
    with dask.config.set(scheduler=client):
        curve = accumulate(frame, "t", "s", template=Curve())
    assert (tmp_path / "killed").exists()
    assert curve == feed_batch(Curve(), [1] * 20 + [0] * 20, [*np.arange(20) / 20, *[0.5] * 20])


def test_a_worker_without_streamprec_raises_import_error(client):
    frame = dd.from_pandas(pd.DataFrame({"t": [1, 0], "s": [0.5, 0.5]}), 2)
    client.run(lambda: sys.modules.update(streamprec=None))
    with dask.config.set(scheduler=client), pytest.raises(ImportError, match="Install it there"):
        accumulate(frame, "t", "s", template=Curve())
    with pytest.raises(TypeError, match="order of the rows"):
        accumulate(frame, "t", "t", template=Window(5))
