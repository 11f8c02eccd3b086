"""The named queries, in SQL that SQLite, MySQL, MariaDB and SingleStore all take.

They group by class number and compare names in HEX, since a server may ignore case. They order
every result fully, with ties going to the lowest id. `1e0 *` keeps a division in floating point.
"""

from dataclasses import dataclass
from itertools import pairwise

from edgeclf.errors import InputError

CONFIDENCE_EDGES = (0.0, 0.2, 0.4, 0.6, 0.8, 0.9, 1.0)


@dataclass(frozen=True)
class Query:
    """`limit` is the default number of rows, and `threshold` the default probability.

    With `spread`, the last two columns of `sql` are a class number and a value, and the result has
    a column for each class instead.
    """

    name: str
    about: str
    sql: str
    limit: int | None = None
    threshold: float | None = None
    spread: bool = False

    def takes(self, parameter: str) -> bool:
        return f":{parameter}" in self.sql


_NAMED = """SELECT r.model_id, r.id, r.label_id, r.predicted_id, r.max_prob, r.image_key,
        t.name AS label, c.name AS predicted_class
    FROM edgeclf_results r
    JOIN edgeclf_classes t ON t.model_id = r.model_id AND t.class_id = r.label_id
    JOIN edgeclf_classes c ON c.model_id = r.model_id AND c.class_id = r.predicted_id"""
_P = f"({_NAMED} WHERE r.model_id = :model) p"
# Grouping pairs the images: a planner without fresh statistics makes a self-join quadratic.
PAIRS = f"""(
    SELECT MAX(CASE WHEN model_id = :model THEN id END) AS id,
        MAX(CASE WHEN model_id = :model THEN label_id END) AS label_id,
        MAX(CASE WHEN model_id = :model THEN label END) AS label,
        MAX(CASE WHEN model_id = :against THEN predicted_class END) AS class_before,
        MAX(CASE WHEN model_id = :model THEN predicted_class END) AS class_after,
        MAX(CASE WHEN model_id = :against THEN max_prob END) AS prob_before,
        MAX(CASE WHEN model_id = :model THEN max_prob END) AS prob_after
    FROM ({_NAMED} WHERE r.model_id IN (:model, :against)) p
    GROUP BY image_key HAVING COUNT(*) = 2) pairs"""
_RIGHT = "COUNT(CASE WHEN label_id = predicted_id THEN 1 END)"
_RIGHT_BEFORE = "COUNT(CASE WHEN HEX(label) = HEX(class_before) THEN 1 END)"
_RIGHT_AFTER = "COUNT(CASE WHEN HEX(label) = HEX(class_after) THEN 1 END)"
_BANDS = " UNION ALL ".join(
    f"SELECT {low}e0 AS at_least, {high}e0 AS up_to" for low, high in pairwise(CONFIDENCE_EDGES)
)

QUERIES = (
    Query(
        "sample",
        "The first rows, with every probability",
        """SELECT r.id, t.name AS label, s.class_id, s.probability FROM edgeclf_results r
        JOIN edgeclf_classes t ON t.model_id = r.model_id AND t.class_id = r.label_id
        JOIN edgeclf_probabilities s ON s.model_id = r.model_id AND s.id = r.id
        WHERE r.model_id = :model AND r.id < :limit ORDER BY r.id""",
        limit=5,
        spread=True,
    ),
    Query(
        "confident",
        "How many predictions are above 0.9",
        f"""SELECT COUNT(CASE WHEN max_prob > :threshold THEN 1 END) AS confident,
            COUNT(*) AS images FROM {_P}""",
        threshold=0.9,
    ),
    Query(
        "per-class",
        "Predictions per class, most common first",
        f"""SELECT predicted_class, COUNT(*) AS images FROM {_P}
        GROUP BY predicted_id, predicted_class ORDER BY images DESC, predicted_id""",
    ),
    Query(
        "most-confident",
        "The five most confident predictions of --class",
        f"""SELECT id, label, predicted_class, max_prob FROM {_P}
        WHERE predicted_id = :class ORDER BY max_prob DESC, id""",
        limit=5,
    ),
    Query(
        "least-confident",
        "The ten least confident predictions below 0.5",
        f"""SELECT id, label, predicted_class, max_prob FROM {_P}
        WHERE max_prob < :threshold ORDER BY max_prob, id""",
        limit=10,
        threshold=0.5,
    ),
    Query(
        "confidence",
        "Counts by confidence",
        f"""SELECT at_least, up_to, COUNT(r.id) AS images FROM ({_BANDS}) bands
        LEFT JOIN edgeclf_results r ON r.model_id = :model
            AND r.max_prob >= at_least AND (r.max_prob < up_to OR up_to = 1)
        GROUP BY at_least, up_to ORDER BY at_least""",
    ),
    Query(
        "mistakes",
        "The ten commonest wrong (true, predicted) pairs",
        f"""SELECT label, predicted_class, COUNT(*) AS images FROM {_P}
        WHERE label_id <> predicted_id GROUP BY label_id, label, predicted_id, predicted_class
        ORDER BY images DESC, label_id, predicted_id""",
        limit=10,
    ),
    Query(
        "accuracy",
        "Overall accuracy",
        f"""SELECT {_RIGHT} AS correct, COUNT(*) AS images, 1e0 * {_RIGHT} / COUNT(*) AS accuracy
        FROM {_P}""",
    ),
    Query(
        "commonest",
        "The commonest prediction for each true class",
        f"""SELECT label, predicted_class, images FROM (
            SELECT label_id, label, predicted_class, COUNT(*) AS images, ROW_NUMBER() OVER (
                PARTITION BY label_id ORDER BY COUNT(*) DESC, predicted_id) AS place
            FROM {_P} GROUP BY label_id, label, predicted_id, predicted_class
        ) pairs WHERE place = 1 ORDER BY label_id""",
    ),
    Query(
        "mean-confidence",
        "Mean confidence per predicted class",
        f"""SELECT predicted_class, AVG(max_prob) AS mean_confidence, COUNT(*) AS images FROM {_P}
        GROUP BY predicted_id, predicted_class ORDER BY mean_confidence DESC, predicted_id""",
    ),
    Query(
        "confusion",
        "The confusion matrix, a row for each true class",
        """SELECT t.class_id AS id, t.name AS label, predicted_id, images FROM edgeclf_classes t
        LEFT JOIN (
            SELECT label_id, predicted_id, COUNT(*) AS images FROM edgeclf_results
            WHERE model_id = :model GROUP BY label_id, predicted_id
        ) cells ON label_id = t.class_id WHERE t.model_id = :model ORDER BY t.class_id""",
        spread=True,
    ),
    Query(
        "changed",
        "Images that --against and the model call differently",
        f"""SELECT id, label, class_before, class_after, prob_before, prob_after FROM {PAIRS}
        WHERE HEX(class_before) <> HEX(class_after) ORDER BY id""",
    ),
    Query(
        "recall",
        "Recall per class, of --against and of the model",
        f"""SELECT label, COUNT(*) AS images, 1e0 * {_RIGHT_BEFORE} / COUNT(*) AS recall_before,
            1e0 * {_RIGHT_AFTER} / COUNT(*) AS recall_after,
            1e0 * ({_RIGHT_AFTER} - {_RIGHT_BEFORE}) / COUNT(*) AS difference
        FROM {PAIRS} GROUP BY label_id, label ORDER BY label_id""",
    ),
    Query(
        "classes",
        "Each class, and its column in the views",
        """SELECT class_id, name, column_name FROM edgeclf_classes WHERE model_id = :model
        ORDER BY class_id""",
    ),
    Query(
        "models",
        "Every model in the database",
        f"""SELECT m.bundle, m.kind, m.loaded_utc,
            CASE WHEN m.model_id = s.shown_model_id THEN 'yes' ELSE 'no' END AS shown,
            COUNT(*) AS images, 1e0 * {_RIGHT} / COUNT(*) AS accuracy
        FROM edgeclf_models m CROSS JOIN edgeclf_state s
        JOIN edgeclf_results p ON p.model_id = m.model_id
        GROUP BY m.model_id, m.bundle, m.kind, m.loaded_utc, s.shown_model_id
        ORDER BY m.model_id""",
    ),
)


def find_query(name: str) -> Query:
    """By its name, or by its number from 1."""
    for number, query in enumerate(QUERIES, 1):
        if name.lower().replace("_", "-") in (query.name, str(number)):
            return query
    raise InputError(f"There is no query {name!r}; `edgeclf db query` lists them.")
