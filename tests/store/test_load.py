import multiprocessing
import os
import signal
import sqlite3
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeclf.errors import InputError
from edgeclf.store import load, views
from edgeclf.store.api import run_query
from edgeclf.store.load import Model, show_model
from store.cases import Case, contents, sql

TO_LOAD = "SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, CREATE VIEW, SHOW VIEW"
AWKWARD = (
    *("id", "Label", "max_prob", "select", "0", "7", "class_0", "a b", "a-b", "A_B", "a_b_8"),
    *(
        "é",
        "e",
        "猫",
        "🐈",
        "🐕",
        "x" * 300,
        "x" * 301,
        "100%s",
        ":model",
        "?",
        "back\\",
        "\u0131",
        "I",
    ),
    *("'); DROP TABLE edgeclf_results; --", '`"', "two\nlines"),
)


def test_loading_again_replaces_only_that_bundle(url):
    first, second, third = Case(), Case(("x", "y"), 50, seed=1), Case(("p", "q", "r"), 20, seed=2)
    assert not first.store(url, "a").replaced
    second.store(url, "A")
    assert third.store(url, "a").replaced
    assert sql(url, "SELECT COUNT(*) FROM edgeclf_probabilities") == [(2 * (50 * 2 + 20 * 3),)]
    assert sql(url, "SELECT r FROM predictions ORDER BY id") == [(p,) for p in third.int8[:, 2]]
    assert show_model(url, "A:baseline") == "A:baseline"
    assert sql(url, "SELECT y FROM predictions ORDER BY id") == [
        (pytest.approx(p, abs=1e-15),) for p in second.baseline[:, 1].tolist()
    ]
    assert run_query("accuracy", url).models == ("A:baseline",)


def interrupt(images):
    raise KeyboardInterrupt


def kill(images):
    os.kill(os.getpid(), signal.SIGKILL)


def store_until(url, stop):
    Case(("x", "y"), seed=1).store(url, last=Model("int8", "", stop))


def test_an_interrupted_or_killed_load_changes_nothing(url):
    Case().store(url)
    before = contents(url)
    with pytest.raises(KeyboardInterrupt):
        store_until(url, interrupt)
    assert contents(url) == before
    process = multiprocessing.get_context("fork").Process(target=store_until, args=(url, kill))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert contents(url) == before


def test_an_interrupted_first_load_can_be_repeated(url):
    with pytest.raises(KeyboardInterrupt):
        store_until(url, interrupt)
    with pytest.raises(InputError, match="holds no predictions"):
        run_query("accuracy", url)
    Case().store(url)
    assert sql(url, "SELECT COUNT(*) FROM predictions") == [(300,)]


def test_a_view_left_behind_never_shows_scores_under_the_wrong_class(server_url, monkeypatch):
    Case(("x", "y")).store(server_url)
    with monkeypatch.context() as patch:
        patch.setattr(views, "update_views", lambda connection: None)
        swapped = Case(("y", "x"))
        swapped.store(server_url)
    assert sql(server_url, "SELECT * FROM predictions") == []
    show_model(server_url, "net")
    assert sql(server_url, "SELECT y FROM predictions WHERE id = 0") == [(swapped.int8[0, 0],)]


def test_loads_at_the_same_time_take_turns(url):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda n: Case((f"x{n}", "y"), 10 * n).store(url, f"n{n}"), (1, 2, 3)))
    models = run_query("models", url).rows
    assert sorted(row[4] for row in models) == [10, 10, 20, 20, 30, 30]
    shown = [(row[4],) for row in models if row[3] == "yes"]
    assert sql(url, "SELECT COUNT(*) FROM predictions") == shown


@pytest.mark.parametrize(
    "stranger",
    [
        "TABLE predictions AS",
        "TABLE Predictions_With_Max AS",
        "VIEW predictions AS",
        "TABLE edgeclf_models AS",
        "VIEW edgeclf_state AS",
    ],
)
def test_what_edgeclf_did_not_create_is_left_alone(url, stranger):
    sql(url, f"CREATE {stranger} SELECT 1 AS mine")
    before = contents(url)
    with pytest.raises(InputError, match="edgeclf did not create"):
        Case().store(url)
    assert contents(url) == before


def test_any_class_name_is_safe(url):
    case = Case(AWKWARD)
    case.store(url, "'; --%s")
    classes = run_query("classes", url).rows
    assert tuple(row[1] for row in classes) == AWKWARD
    columns = ", ".join(f"`{row[2]}`" for row in classes)
    assert sql(url, f"SELECT label, {columns} FROM predictions_with_max ORDER BY id") == [
        (AWKWARD[label], *scores) for label, scores in zip(case.labels, case.int8, strict=True)
    ]


@given(st.lists(st.text(max_size=60) | st.sampled_from(AWKWARD), min_size=1, max_size=30))
def test_column_names_are_distinct_and_short(classes):
    names = ["id", "label", "max_prob", "predicted_class", *views.column_names(classes)]
    assert len({name.upper() for name in names}) == len(classes) + 4
    assert all(name[0].isalpha() and len(name) <= 64 for name in names)


@pytest.mark.parametrize(("count", "columns"), [(1001, 1001), (2000, 0)])
def test_many_classes(url, count, columns):
    Case(tuple(map(str, range(count))), 2).store(url)
    assert len(sql(url, "SELECT * FROM predictions_with_max")[0]) == columns + 4
    assert len(run_query("sample", url).columns) == count + 2


def test_scores_that_are_not_numbers_are_refused(url):
    case = Case()
    case.int8[7, 1] = np.nan
    with pytest.raises(InputError, match="finite"):
        case.store(url)


def test_memory_does_not_grow_with_the_number_of_scores(tmp_path, monkeypatch):
    monkeypatch.setattr(load, "_CELLS_AT_ONCE", 1000)
    peaks = []
    for count in (20, 40, 400):
        case = Case(tuple(map(str, range(100))), count)
        tracemalloc.start()
        case.store(str(tmp_path / f"{count}.db"))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 2 * peaks[1]


def test_a_newer_format_is_refused(url):
    Case().store(url)
    sql(url, "UPDATE edgeclf_state SET format_version = 2", "DROP TABLE edgeclf_models")
    for job in (lambda: Case().store(url), lambda: run_query("accuracy", url)):
        with pytest.raises(InputError, match=r"format version 2.*upgrade edgeclf"):
            job()


def test_a_database_of_format_1_still_opens(tmp_path):
    url = str(tmp_path / "old.db")
    with closing(sqlite3.connect(url)) as connection:
        connection.executescript(Path(__file__).with_name("format-1.sql").read_text())
    assert run_query("confusion", url).rows == ((0, "Cat", 1, 1), (1, "Hot dog", 0, 1))
    assert run_query("changed", url).rows == ((1, "Cat", "Cat", "Hot dog", 0.625, 0.75),)
    Case().store(url)
    show_model(url, "pets")
    assert sql(url, "SELECT hot_dog FROM predictions ORDER BY id") == [(0.0,), (0.75,), (1.0,)]


def as_user(server_url, user, password, privileges=TO_LOAD):
    database = sql(server_url, "SELECT DATABASE()")[0][0]
    grant = f"GRANT {privileges} ON {database}.* TO {user}@localhost IDENTIFIED BY '{password}'"
    sql(server_url, grant)
    return server_url.replace("root@", f"{user}:{password}@")


def test_several_users_share_a_server_and_no_password_is_stored(server_url):
    loaded = Case().store(as_user(server_url, "ada", "s3cret"))
    Case(("x", "y")).store(
        as_user(server_url, "bob", "s3cret").replace("mysql", "singlestoredb", 1), "b"
    )
    assert len(sql(server_url, "SELECT x FROM predictions")) == 300
    assert run_query("accuracy", as_user(server_url, "eve", "s3cret", "SELECT")).rows
    assert "s3cret" not in repr((loaded, contents(server_url)))


def test_a_user_who_cannot_change_the_views_changes_nothing(server_url):
    Case().store(server_url)
    before = contents(server_url)
    limited = as_user(server_url, "tom", "pw", "SELECT, INSERT, UPDATE, DELETE, SHOW VIEW")
    with pytest.raises(InputError, match="denied"):
        Case(("x", "y")).store(limited)
    assert contents(server_url) == before


def test_file_names_are_stored_even_if_they_are_not_unicode(url):
    case = Case(count=2)
    case.test = replace(case.test, files=("猫/1.jpg", os.fsdecode(b"caf\xe9.jpg")))
    case.store(url)
    stored = sql(url, "SELECT file FROM edgeclf_results WHERE model_id = 1 ORDER BY id")
    assert stored == [("猫/1.jpg",), ("caf\\udce9.jpg",)]
