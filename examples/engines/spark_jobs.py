"""Score a Spark table by segment, then the same rows as a stream. Needs the extra `spark`."""

import os
import tempfile

from pyspark.sql import SparkSession

import streamprec
from streamprec.spark import foreach_batch

os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost")
loopback_config = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.connect.grpc.binding.address": "127.0.0.1",
    "spark.ui.enabled": "false",
}
spark = SparkSession.builder.master("local[2]").config(map=loopback_config).getOrCreate()

table = spark.range(100_000, numPartitions=3).selectExpr(
    "id % 3 AS label",
    "IF(id % 10 = 0, 0, id % 3) AS prediction",
    "IF(id % 2 = 0, 'eu', 'us') AS region",
)
by_region = streamprec.accumulate(table, "label", "prediction", by="region")
print(by_region.report())

with tempfile.TemporaryDirectory() as directory:
    table.write.parquet(f"{directory}/input")
    stream = spark.readStream.schema(table.schema).option("maxFilesPerTrigger", 1)
    query = (
        stream.parquet(f"{directory}/input")
        .writeStream.foreachBatch(foreach_batch(f"{directory}/scores.json", "label", "prediction"))
        .option("checkpointLocation", f"{directory}/checkpoint")
        .trigger(availableNow=True)
        .start()
    )
    query.awaitTermination()
    ledger = streamprec.load(f"{directory}/scores.json")

assert ledger.overall() == by_region.overall()
print(ledger)
spark.stop()
