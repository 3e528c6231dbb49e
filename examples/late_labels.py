"""A monitor that joins late labels to predictions, pages once per incident, and survives a crash.

Usage: python late_labels.py [--database PATH] [--port PORT]. Requires prometheus_client.

The traffic is simulated. A fraud label arrives 5 hours after its prediction, any other label after
1 hour, and on the third day the precision of the channel "app" drops. To deploy it, write the
tables `predictions` and `labels` from your services, and replace `send_page` and `simulate_hour`.
"""

import argparse
import random
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

from prometheus_client import CollectorRegistry, Gauge, start_http_server

from streamprec import Alarm, Grouped, History, from_json
from streamprec.prometheus import Collector

BASELINES = {"app": 0.8, "shop": 0.85, "web": 0.9}
BATCH_SIZE = 1000  # A batch must span less time than keep - label_delay.
MAX_CLOCK_SKEW = timedelta(minutes=10)
SCHEMA = """
    CREATE TABLE IF NOT EXISTS predictions (
        id TEXT PRIMARY KEY, predicted_at TEXT, channel TEXT, y_pred INTEGER);
    CREATE TABLE IF NOT EXISTS labels (
        id TEXT PRIMARY KEY, y_true INTEGER, is_counted INTEGER DEFAULT 0);
    CREATE INDEX IF NOT EXISTS uncounted_labels ON labels (is_counted) WHERE is_counted = 0;
    CREATE TABLE IF NOT EXISTS checkpoint (id INTEGER PRIMARY KEY, history TEXT, alarm TEXT);
    CREATE TABLE IF NOT EXISTS quarantine (id TEXT PRIMARY KEY, reason TEXT);
    CREATE TABLE IF NOT EXISTS outbox (
        message TEXT UNIQUE ON CONFLICT IGNORE, is_sent INTEGER DEFAULT 0);
"""


def load_checkpoint(database):
    if checkpoint := database.execute("SELECT history, alarm FROM checkpoint").fetchone():
        history, alarm = map(from_json, checkpoint)
        for channel, baseline in BASELINES.items():  # They may have changed since the checkpoint.
            alarm.set_baseline(channel, baseline)
        return history, alarm
    hourly = History(timedelta(hours=1), keep=timedelta(days=7), positive=1)
    # label_delay covers the slowest class. Until then, an hour's precision is biased low.
    alarm = Alarm("precision", baseline=BASELINES, drop=0.1, label_delay=timedelta(hours=6))
    return Grouped(template=hourly, by="channel"), alarm


def count_row(history, channel, y_true, y_pred, predicted_at):
    """Count a label in the hour of its prediction. If it raises, the history is unchanged."""
    if channel not in BASELINES:
        raise ValueError(f"The channel {channel!r} is not in BASELINES.")
    timestamp = datetime.fromisoformat(predicted_at)
    if timestamp > datetime.now(UTC) + MAX_CLOCK_SKEW:  # A history accepts any first timestamp.
        raise ValueError(f"predicted_at={predicted_at} is in the future.")
    history.update(channel, y_true, y_pred, t=timestamp)


def check_alarm(database, history, alarm):
    try:
        events = alarm.check_history(history)
    except ValueError as error:  # Such as for periods that expired during a long outage.
        enqueue_page(database, f"resync: {error}")
        events = alarm.check_history(history, resync=True)
    for key, period, status in events:
        enqueue_page(database, f"{status}: precision in {key} at {period:%Y-%m-%d %H:%M}")


def enqueue_page(database, message):
    """The outbox ignores a message that it already has."""
    database.execute("INSERT INTO outbox (message) VALUES (?)", (message,))


def process_batch(database, history, alarm):
    """Count the next labels in arrival order, and return whether there were any.

    One transaction marks the labels, stores the events, and checkpoints the history and the alarm.
    If it fails, the objects in memory are ahead of the database: exit, and load the checkpoint.
    """
    with database:
        # A label that arrives before its prediction stays uncounted until the join finds both.
        rows = database.execute(
            "SELECT id, channel, y_true, y_pred, predicted_at FROM labels JOIN predictions "
            "USING (id) WHERE is_counted = 0 ORDER BY labels.rowid LIMIT ?",
            (BATCH_SIZE,),
        ).fetchall()
        if not rows:
            return False
        for row_id, *row in rows:
            try:
                count_row(history, *row)
            except (TypeError, ValueError) as error:
                # A retry would fail again, and block the rest.
                database.execute("REPLACE INTO quarantine VALUES (?, ?)", (row_id, str(error)))
                enqueue_page(database, f"quarantine: new rows on {datetime.now(UTC):%Y-%m-%d}")
            database.execute("UPDATE labels SET is_counted = 1 WHERE id = ?", (row_id,))
        check_alarm(database, history, alarm)
        database.execute(
            "REPLACE INTO checkpoint VALUES (1, ?, ?)", (history.to_json(), alarm.to_json())
        )
    return True


def send_page(message):
    """A crash just after this call repeats it: use `message` as the pager's deduplication key."""
    print(message, flush=True)


def flush_outbox(database):
    query = "SELECT rowid, message FROM outbox WHERE is_sent = 0 ORDER BY rowid"
    for row_id, message in database.execute(query).fetchall():
        send_page(message)
        with database:
            database.execute("UPDATE outbox SET is_sent = 1 WHERE rowid = ?", (row_id,))


def start_exporter(history, alarm, port):
    registry = CollectorRegistry()
    registry.register(Collector(history, name="fraud"))
    gauge = Gauge("fraud_firing_alarms", "Channels whose alarm is firing.", registry=registry)
    gauge.set_function(lambda: len(alarm.firing_keys))
    server, _ = start_http_server(port, addr="127.0.0.1", registry=registry)
    print(f"Metrics at http://127.0.0.1:{server.server_port}/metrics", flush=True)


START = datetime(2025, 1, 1, tzinfo=UTC)
HOUR_COUNT = 96
ROWS_PER_HOUR = 200


def generate_transactions(hour):
    """Yield (id, channel, y_true, y_pred) for one hour. Every call yields the same rows."""
    rng = random.Random(hour)
    for index in range(ROWS_PER_HOUR if hour >= 0 else 0):
        channel, y_pred = rng.choice(list(BASELINES)), rng.random() < 0.5
        precision = 0.6 if channel == "app" and 48 <= hour < 72 else BASELINES[channel]
        yield f"{hour}-{index}", channel, rng.random() < (precision if y_pred else 0.05), y_pred


def simulate_hour(database, hour):
    """Insert one hour's predictions and labels. The primary keys reject redelivered rows."""
    timestamp = (START + timedelta(hours=hour)).isoformat()
    with database:
        for row_id, channel, _, y_pred in generate_transactions(hour):
            database.execute(
                "INSERT OR IGNORE INTO predictions VALUES (?, ?, ?, ?)",
                (row_id, timestamp, channel, y_pred),
            )
        for label, delay_hours in ((0, 1), (1, 5)):
            database.executemany(
                "INSERT OR IGNORE INTO labels (id, y_true) VALUES (?, ?)",
                [
                    (row_id, label)
                    for row_id, _, y_true, _ in generate_transactions(hour - delay_hours)
                    if y_true == label
                ],
            )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--database", default="monitor.db")
    parser.add_argument("--port", type=int, default=0, help="default: any free port")
    arguments = parser.parse_args()
    with closing(sqlite3.connect(arguments.database)) as database:
        database.executescript(SCHEMA)
        history, alarm = load_checkpoint(database)
        start_exporter(history, alarm, arguments.port)
        for hour in range(HOUR_COUNT):  # In production: `while True`, with a sleep.
            simulate_hour(database, hour)
            while process_batch(database, history, alarm):
                pass
            flush_outbox(database)
    print(history.report())


if __name__ == "__main__":
    main()
