import csv
import io
import json
import sys
from pathlib import Path

import numpy as np
import pytest

from edgeclf.data.provenance import recorded_dataset
from edgeclf.runtimes.runner import open_runner
from edgeclf.store.queries import QUERIES
from store.cases import Case, sql
from tiny import make_bundle


def test_load_use_and_query(cli, tmp_path, url):
    bundle = make_bundle(tmp_path, logits=True)
    test = recorded_dataset(bundle.manifest, bundle.folder).test
    assert "Stored tiny:baseline and tiny:int8" in cli("db", "load", "--url", url).output
    for file, model in ((bundle.tflite, "tiny"), (bundle.baseline, "tiny:baseline")):
        cli("db", "use", model, "--url", url)
        scores = open_runner(file, bundle.manifest.input).probabilities(test.images)
        rows = sql(url, "SELECT cat, dog, t_shirt_top, ankle_boot FROM predictions ORDER BY id")
        assert np.array_equal(rows, scores)
        (answer,) = json.loads(cli("db", "query", "accuracy", "--url", url, "--json").stdout)
        assert answer["accuracy"] == (scores.argmax(1) == test.labels).mean()


def test_every_query_prints_as_a_table_csv_and_json(cli):
    Case((*(f"a long class name {n}" for n in range(11)), "=1+1")).store("predictions.db")
    assert all(query.name in cli("db", "query").output for query in QUERIES)
    for query in QUERIES:
        asked = "db", "query", query.name, *(["--class", "0"] if query.takes("class") else [])
        records = json.loads(cli(*asked, "--json").stdout)
        assert list(csv.DictReader(io.StringIO(cli(*asked, "--csv").stdout))) == [
            {key: str(value).replace("=", "'=") for key, value in record.items()}
            for record in records
        ]
        table = cli(*asked).stdout
        assert max(map(len, table.splitlines())) <= 80
        assert all(column in table for column in records[0])


@pytest.mark.parametrize(
    "address",
    [
        "mysql://nobody:hunter2@/db?unix_socket={socket}",
        "mysql://nobody@/db?unix_socket={socket}&password=hunter2",
        "mysql://nobody:hunter2@/db?unix_socket={socket}.absent",
        "mysql://nobody:hunter2@/db?unix_socket={socket}&colour=red",
        "mysql://nobody:hunter2@/db?unix_socket={socket}&connect_timeout=soon",
        "mysql://nobody:a@hunter2@/db?unix_socket={socket}",
        "mysql://nobody:hunter2/db?unix_socket={socket}",
        "mysql+absent://nobody:hunter2@/db?unix_socket={socket}",
        "mysql:/nobody:hunter2@/db",
        "nobody:hunter2@/db",
        "postgresql://nobody:hunter2@/db",
        "sqlite://nobody:hunter2@/db",
    ],
)
def test_no_error_shows_the_password(cli, mariadb, address):
    result = cli("db", "query", "8", "--url", address.format(socket=mariadb), "--verbose", code=2)
    assert "hunter2" not in result.output
    assert len(result.output.splitlines()) <= 2


def test_a_missing_driver_names_the_extra(cli, server_url, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymysql", None)
    monkeypatch.setenv("EDGECLF_DB_URL", server_url)
    assert "edgeclf[mysql]" in cli("db", "query", "8", code=2).output


def test_a_file_that_is_no_database_is_left_alone(cli, tmp_path):
    assert "does not exist" in cli("db", "query", "accuracy", code=2).output
    assert not Path("predictions.db").exists()
    make_bundle(tmp_path)
    Path("notes.txt").write_text("my notes\n" * 50)
    assert "not a database" in cli("db", "load", "--url", "notes.txt", code=2).output
    assert Path("notes.txt").read_text() == "my notes\n" * 50


def test_a_damaged_database_is_no_internal_fault(cli):
    Case().store("whole.db")
    whole = Path("whole.db").read_bytes()
    for damaged in (whole[:5000], whole.replace(b"CREATE TABLE", b"CREA\xd4E TABLE")):
        Path("predictions.db").write_bytes(damaged)
        assert "predictions.db" in cli("db", "query", "confusion", code=2).output
