import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np
import pytest

from edgeclf.errors import InputError
from edgeclf.store.api import run_query
from edgeclf.store.queries import QUERIES
from store.cases import CLASSES, Case, sql


def by_numpy(case, scores):
    """What each query must give, with the class `Cat` and the baseline to compare with."""
    name, labels, count = CLASSES, case.labels, len(case.labels)
    scores, before = scores.astype(float), case.baseline.astype(float)
    guess, top, old = scores.argmax(1), scores.max(1), before.argmax(1)
    matrix = np.zeros((len(name), len(name)), int)
    np.add.at(matrix, (labels, guess), 1)
    edges = [0, 0.2, 0.4, 0.6, 0.8, 0.9, 1]
    wrong = Counter(zip(labels[guess != labels], guess[guess != labels], strict=True))
    means = [(name[c], top[guess == c].mean(), (guess == c).sum()) for c in np.unique(guess)]
    recalls = [
        (c, (old[labels == c] == c).mean(), (guess[labels == c] == c).mean()) for c in range(4)
    ]

    def listed(order, keep):
        return [(i, name[labels[i]], name[guess[i]], top[i]) for i in order if keep[i]]

    return {
        "sample": [(i, name[labels[i]], *scores[i]) for i in range(5)],
        "confident": [((top > 0.9).sum(), count)],
        "per-class": sorted(((n, k) for n, _, k in means), key=lambda row: -row[1]),
        "most-confident": listed(np.argsort(-top, kind="stable"), guess == 2)[:5],
        "least-confident": listed(np.argsort(top, kind="stable"), top < 0.5)[:10],
        "confidence": list(zip(edges, edges[1:], np.histogram(top, edges)[0], strict=False)),
        "mistakes": [
            (name[t], name[p], wrong[t, p]) for t, p in sorted(wrong, key=lambda k: (-wrong[k], k))
        ][:10],
        "accuracy": [(matrix.trace(), count, matrix.trace() / count)],
        "commonest": [(name[c], name[matrix[c].argmax()], matrix[c].max()) for c in range(4)],
        "mean-confidence": sorted(means, key=lambda row: -row[1]),
        "confusion": [(c, name[c], *row) for c, row in enumerate(matrix)],
        "changed": [
            (i, name[labels[i]], name[old[i]], name[guess[i]], before[i].max(), top[i])
            for i in np.flatnonzero(old != guess)
        ],
        "recall": [(name[c], matrix[c].sum(), a, b, b - a) for c, a, b in recalls],
        "classes": list(
            zip(
                range(5),
                name,
                ["t_shirt_top", "cat", "cat_2", "ankle_boot", "never_seen"],
                strict=True,
            )
        ),
    }


def test_every_query_agrees_with_numpy(url):
    case = Case()
    case.store(url)
    Case(("x", "y"), seed=1).store(url, "other")
    expected = by_numpy(case, case.int8)
    assert {*expected, "models"} == {query.name for query in QUERIES}
    for query, rows in expected.items():
        class_name = "Cat" if query == "most-confident" else None
        answer = run_query(query, url, model="net", class_name=class_name)
        assert rows, query
        assert list(answer.rows) == [pytest.approx(row, abs=1e-12) for row in rows], query
        assert {type(cell) for row in answer.rows for cell in row} <= {int, float, str}, query
    assert run_query("8", url, model="net:baseline").rows == tuple(
        by_numpy(case, case.baseline)["accuracy"]
    )
    assert [(*row[:2], row[3]) for row in run_query("models", url).rows] == [
        ("net", "baseline", "no"),
        ("net", "int8", "no"),
        ("other", "baseline", "no"),
        ("other", "int8", "yes"),
    ]


def test_views_hold_the_int8_scores_and_ties_go_to_the_lowest_index(url):
    case = Case()
    case.store(url)
    assert (np.sort(case.int8)[:, -1] == np.sort(case.int8)[:, -2]).any()
    columns = "id, label, t_shirt_top, cat, cat_2, ankle_boot, never_seen"
    rows = [(i, CLASSES[case.labels[i]], *scores) for i, scores in enumerate(case.int8)]
    assert sql(url, "SELECT * FROM predictions ORDER BY id") == rows
    assert sql(
        url, f"SELECT {columns}, max_prob, predicted_class FROM predictions_with_max ORDER BY id"
    ) == [(*row, max(row[2:]), CLASSES[np.argmax(row[2:])]) for row in rows]
    assert len(sql(url, "SELECT label FROM predictions GROUP BY label")) == 4


def test_models_are_compared_image_by_image_and_class_by_name(url):
    case, other = Case(), Case(CLASSES[::-1])
    case.test.images[1] = case.test.images[0]
    case.store(url)
    subset = np.arange(200)[::-1]
    other.int8 = case.int8[:, ::-1] - np.arange(5, dtype=np.float32)[::-1] / 1000
    other.test = case.test.take(subset)
    other.test.labels[:] = 4 - other.test.labels
    other.store(url, "shuffled")
    assert run_query("changed", url, against="net").rows == ()
    recall = run_query("recall", url, against="net").rows
    assert sum(row[1] for row in recall) == 200
    assert {row[4] for row in recall} == {0}


def test_models_with_no_image_in_common_are_not_compared(url):
    case = Case()
    case.store(url)
    case.test = case.test.take(np.arange(300))
    case.test.images[:] += 0.5
    case.store(url, "other")
    with pytest.raises(InputError, match="no test image in common"):
        run_query("recall", url, against="net")


@pytest.mark.parametrize(
    ("query", "given", "message"),
    [
        ("nothing", {}, "no query 'nothing'"),
        ("most-confident", {}, "needs --class"),
        ("most-confident", {"class_name": "CAT"}, "no class 'CAT'"),
        ("accuracy", {"class_name": "cat"}, "takes no --class"),
        ("accuracy", {"model": "lost"}, "holds net:baseline, net:int8"),
        ("changed", {"model": "net:baseline"}, "both sides"),
        ("confident", {"threshold": 90}, "from 0 to 1"),
    ],
)
def test_a_bad_question_names_its_fix(tmp_path, query, given, message):
    url = str(tmp_path / "a.db")
    Case().store(url)
    with pytest.raises(InputError, match=message):
        run_query(query, url, **given)


def test_no_query_does_more_than_a_fixed_amount_of_work_an_image(tmp_path):
    url, count = str(tmp_path / "a.db"), 2000
    Case(count=count).store(url)
    parameters = {"model": 2, "against": 1, "class": 0, "limit": 5, "threshold": 0.5}
    with closing(sqlite3.connect(url)) as connection:
        connection.set_progress_handler(lambda: "interrupt", 1000 * count)
        for query in QUERIES:
            assert connection.execute(query.sql, parameters).fetchall()
