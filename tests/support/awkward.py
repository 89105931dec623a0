"""Random models of every kind, and rows that are awkward for them."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import xgboost

from lassoflow.datasets.features.quantities import Quantity
from lassoflow.datasets.targets.numbers import NumberTarget
from lassoflow.models.folder import save_model
from lassoflow.models.trees import Trees, base_margin
from lassoflow.solvers.losses.interface import Units
from support.online import Updated
from support.rules import EDGES, random_rules, with_rules
from support.trained import as_svmlight, linear_model_of, numbered_rows

NAME = "it's \"*/ ??/\\ é"  # a column's
TEXTS = ["red", "O'Hare", 'a"b', "é", "ÉCOLE", "한글", "ǻ", "a & kind=b", "(missing)", "", "x\ny"]
TEXTS += ["'; DROP TABLE input; --", "*/ #include", "%s {0}", "İz", "true", "-", "a b", "😀" * 30]
CODES = ["007", "12", "-3", "1.50", "100000", "0", "1234567890123456789", "", "x1"]
RESPELT = [" red ", "RED", "O’Hare", "e\u0301", "E\u0301cole", "\u1112\u1161\u11ab글", "a\u00a0b"]
RESPELT += ["a\u030a\u0301", "TRUE", "NA", "null", "\tred\r\n", "iz", "-.0", "new", None]
RESPELT += ["red.", "red..", "red .", "-.", ".", "é."]
RECODED = ["7", "+7", "7.00", "1e+05", "-03", "-3.0", "1.5", "01.500", "-0", ".0", "1e", "1.2.3e4"]
RECODED += ["NA", "1234567890123456788", None, 7, 12.0, 1.5, 1e5, 1234567890123456789]
TIMES = [
    "2024-02-29",
    "2023-12-31T23:30:00Z",
    "2024-03-01 00:15",
    "2024-01-07T24:00:00",
    None,
    "NA",
]
TIMES += ["2024-03-01T01:00:00.250+05:30", "2000-02-29 22:00:00-08", "2100-03-01 12:00:00 UTC"]
WORDS = ["good", "bad", "isn't", "Café", "ΟΔΟΣ", "猫", "$", "a_b", "İs", "very"]
EXPOSURE = "time\n-- at risk"
EXPOSURES = [0.25, 3, "1.5", " 2e-1 ", 2e-30, 5e29, None, "", "NA"]
DENSE = ["search.Cs=[30]", "features.min_count=1"]
COLUMNS = {NAME: "categorical", "kind": "categorical", "code": "categorical", "when": "date"}
COLUMNS |= {"flag": "categorical", "size": "numeric", "count": "numeric", "on": "numeric"}
TABLE = [
    f"features.columns={json.dumps(COLUMNS)}",
    "features.columns.when={kind: date, parts: [year, month, day, weekday, hour, date]}",
    "features.columns.size={kind: numeric, bins: 6}",
    f"features.crosses={json.dumps([[NAME, 'kind'], ['size', 'when.weekday', 'flag']])}",
]


def table(rng, n, classes):
    def drawn(values):
        return [values[at] for at in rng.integers(len(values), size=n)]

    times = pd.Timestamp("2023-12-25", tz="UTC") + pd.to_timedelta(rng.integers(2000, size=n), "h")
    return {
        "label": drawn(classes),
        NAME: drawn(TEXTS),
        "kind": drawn(["a", "A", "b", "false", None]),
        "code": drawn(CODES),
        "when": [None if rng.random() < 0.05 else time.isoformat() for time in times],
        "flag": drawn(["yes", "no"]),
        "size": drawn([*rng.normal(5, 3, 40).round(2).tolist(), None, 0.0]),
        "count": drawn([0, 0, 0, *range(40), None]),
        "on": drawn(["1", "0", None]),
    }


def odd_table(rng, n, classes):
    """Columns whose numbers have codes, levels, units or words among them, or are dates."""

    def drawn(values):
        return [values[at] for at in rng.integers(len(values), size=n)]

    times = pd.Timestamp("2023-12-25") + pd.to_timedelta(rng.integers(10**7, size=60), "s")
    seconds, levels = times.as_unit("s").asi8.tolist(), rng.integers(-20, 20, n)
    codes = (levels % 2 + (rng.random(n) < 0.3)) % len(classes)
    tickets = (500 * codes + rng.integers(900, size=n)).tolist()
    return {
        "label": [classes[code] for code in codes],
        "level": (levels / 10).tolist(),
        "coded": drawn([*range(20), -999.9, -999.9, 999, 999, None]),
        "few": drawn([-1, 0, 1, 2, 98, None]),
        "mass": drawn([*(f"{k / 2} kg" for k in range(60)), "light", "7"]),
        "noted": drawn([*range(40), *["<5", "Über", "not known"] * 3, None]),
        "ticket": [own if own % 4 else f"t{own}" for own in tickets],
        "digits": drawn([*map(int, times.strftime("%Y%m%d")), 0, 99999999]),
        "stamp": drawn([*map(int, times.strftime("%Y%m%d%H%M"))]),
        "created_at": drawn([*(1000 * own for own in seconds), 0, None]),
        "sheet_date": drawn([own / 86400 + 25569 for own in seconds]),
        "due": drawn([*times.strftime("%Y-%m-%d %H:%M+02:00"), "9999-12-31", "Soon"]),
    }


def odd_row(rng):
    odd = {
        "level": [0.26, -9, 1e20, "0.30", None, "NA"],
        "coded": [float(np.float32(-999.9)), -1e6, 500, 998.5, "999.0"],
        "few": [0.4, 1.5, 50, -7],
        "mass": ["3KG", " 12.5 kg ", 1e9, "kg 4", "LIGHT"],
        "noted": [" <5", "NOT KNOWN", -3, 2.5],
        "ticket": ["new", "12-34", "1.2.3", 1000],
        "digits": ["20240229", 20240301.0, 99991231, 19000101, None],
        "stamp": [2024022923, 20240229235959],
        "created_at": [1709251199999, 86399999, -1, 2e12],
        "sheet_date": [45355, 45355.041666666664, 0, 2],
        "due": ["1900-01-01", "1970-01-01T00:00:00Z", "soon", "2024-01-01T23:30:00Z"],
    }
    row = {name: own[0] for name, own in odd_table(rng, 1, [0, 1]).items()}
    return row | {n: own[rng.integers(len(own))] for n, own in odd.items() if rng.random() < 0.4}


def table_row(rng, model):
    def one(values):
        return values[rng.integers(len(values))]

    families = [f for f in model.featurizer.families if isinstance(f, Quantity)]
    edges = [edge for family in families for edge in family.column.edges] or [2.0]
    edge = one(edges + raw_thresholds(model))
    numbers = [edge, np.nextafter(edge, -9).item(), edge * (1 - 4e-8), rng.normal(5, 3), 0, None]
    row = {name: own[0] for name, own in table(rng, 1, [0]).items()}
    odd = {NAME: one(RESPELT), "code": one(RECODED), "when": one(TIMES), "on": one([1, 0, "Y"])}
    odd |= {"size": one(numbers), "count": one([*numbers, " 3 ", "n/a", "1e1"])}
    if model.description["rules"] and rng.random() < 0.5:
        edge = one(EDGES)
        near = [edge, float(np.float32(edge))]
        odd |= {"size": one([*near, np.nextafter(edge, -9).item()]), "count": one(near)}
    odd |= {"flag": one([True, False, "Y", "NO", 1, None]), "kind": one(["B", "FALSE", False])}
    return row | {name: value for name, value in odd.items() if rng.random() < 0.6}


@cache
def raw_thresholds(model):
    if model.trees is None:
        return []
    return [*{*model.trees.booster.trees_to_dataframe()["Split"].dropna()}]


def sentence(rng):
    words = rng.choice(WORDS, rng.integers(9))
    return "".join(word + rng.choice([" ", ", ", "  ", "’s ", "\n"]) for word in words)


def content(rng):
    return bytes(rng.choice([0, 0, 0, 65, 92, 255], rng.integers(70)).tolist())


def lists(rng):
    tags = rng.choice(["a", "B", "é", "07", " ", "x:y"], rng.integers(5)).tolist()
    amounts = {key: rng.normal() for key in rng.choice(["p", "q", "3"], rng.integers(3)).tolist()}
    return {"tags": tags, "vector": rng.normal(size=3).round(1).tolist(), "amounts": amounts}


def vw_line(rng):
    words = (
        f"{w}:{rng.integers(5) / 2}" if rng.random() < 0.4 else w for w in sentence(rng).split()
    )
    return f"|a:2 {' '.join(words)} :0.5 | x\u00a0y w{rng.integers(9)}"


def randomised(model, rows, rng, start=None):
    """With random weights and, if they have a `start`, trees that have learned noise."""
    used = rng.random(model.weights.shape) < 0.9
    model = replace(model, weights=used * rng.normal(0, 0.3, model.weights.shape), threshold=0.4)
    if start is None:
        return model
    (batch,) = model.map_batches(lambda cells: cells.batch, rows, lambda _: None, every_file=False)
    n_classes = len(model.classes)
    data = xgboost.DMatrix(model.tree_featurizer.transform(batch), missing=0.0)
    data.set_label(rng.integers(n_classes, size=len(batch)))
    if start != "scratch":
        data.set_base_margin(base_margin(start, model.linear_margins(batch), model.target.units))
    many = {"objective": "multi:softprob", "num_class": n_classes}
    settings = many if n_classes > 2 else {"objective": "binary:logistic"}
    booster = xgboost.train(settings | {"max_depth": 9, "min_child_weight": 0.1}, data, 7)
    return replace(model, trees=Trees(booster, start))


def as_number(model, rows, family, unit=1.0, exposure=None, start=None, rounds=90):
    """A random model as one of a number of about this `unit`, with any trees, and rows for it."""
    rng = np.random.default_rng(0)
    units = Units(3 * unit, unit) if family == "gaussian" else Units(np.log(unit))
    weights, intercepts = units.users_weights((model.weights[:1], model.intercepts[:1]))
    layout = model.origin.layout
    if exposure:
        layout = layout.model_copy(update={"columns": (*layout.columns, exposure)})
        rows = [row | {exposure: EXPOSURES[at % len(EXPOSURES)]} for at, row in enumerate(rows)]
    target = NumberTarget(family=family, exposure=exposure, standard=units)
    origin = model.origin.model_copy(update={"target": target, "layout": layout})
    model = replace(model, weights=weights, intercepts=intercepts, origin=origin, trees=None)
    if start is None:
        return model, rows
    (batch,) = model.map_batches(lambda cells: cells.batch, rows, lambda _: None)
    margins = base_margin(start, model.linear_margins(batch), units)
    data = xgboost.DMatrix(model.tree_featurizer.transform(batch), missing=0.0, base_margin=margins)
    data.set_label(rng.normal(12, 3, len(batch)))  # sums this large lose the most to rounding
    booster = xgboost.train({"max_depth": 2, "base_score": 0.0, "nthread": 1}, data, rounds)
    return replace(model, trees=Trees(booster, start, units)), rows


def random_case(kind, folder, seed=0):
    """A model, and 150 awkward rows for it. `kind` is words, such as "bytes tfidf trees"."""
    rng, words, n = np.random.default_rng(seed), kind.split(), 500
    classes = ["it's", 'no"', "*/é"] if "classes" in words else [0, 1]
    labels, settings = [classes[at] for at in rng.integers(len(classes), size=n)], []
    weighting = next((w for w in words if w in ("count", "tfidf", "sublinear")), "binary")
    options = f"weighting: {weighting}, normalize: {'normalized' in words}"
    draw = {
        "text": lambda: {"body": sentence(rng)},
        "bytes": lambda: {"body": content(rng)},
        "odd": lambda: odd_row(rng),
        "lists": lambda: lists(rng),
        "vw": lambda: {"line": vw_line(rng)},
        "ids": lambda: {int(at): rng.normal() for at in rng.integers(1, 40, rng.integers(9))},
    }.get(words[0])
    if words[0] == "table":
        pd.DataFrame(table(rng, n, classes)).to_csv(path := folder / "rows.csv", index=False)
        settings = TABLE
    elif words[0] == "odd":
        rows = pd.DataFrame(odd_table(rng, 2000, classes), dtype=object)
        rows.to_csv(path := folder / "rows.csv", index=False)
        settings = ["features.crosses=[[few, coded], [noted, mass]]", "search.l1_ratio=0.01"]
    elif words[0] == "ids":
        path = as_svmlight(*numbered_rows(range(len(classes))), folder / "rows.svm")
    elif words[0] == "vw":
        (path := folder / "rows.vw").write_text("".join(f"{y} {vw_line(rng)}\n" for y in labels))
    elif words[0] == "lists":
        lines = (json.dumps({"label": y, **lists(rng)}) for y in labels)
        (path := folder / "rows.jsonl").write_text("\n".join(lines))
        settings = ["features.columns={tags: tags, vector: vector}"]
    else:
        pd.DataFrame([{"label": y, **draw()} for y in labels]).to_parquet(path := folder / "r.pq")
        own = "bytes: [1, 8], max_bytes: 50" if words[0] == "bytes" else "chars: [2, 3]"
        settings = [f"features.columns.body={{kind: {words[0]}, {own}, {options}}}"]
        settings += ["features.columns.body.max_features=150"] * ("online" not in words)
    if "online" in words and "rules" not in words:
        model = Updated(path, folder / "online", *settings, "features.hashing=8").model
    else:
        settings = [*settings, "split.random=true"]  # so that every part of a date gives features
        model = linear_model_of(
            path, *settings, *DENSE, *["features.hashing=5"] * ("hashed" in words)
        )
    if "steps" in words:
        model = with_steps(model)
    if "rules" in words:
        model = with_random_rules(model, rng, alone="alone" in words)
    if "rules" in words and "online" in words:  # so few buckets that rules share some
        save_model(randomised(model, None, rng), folder / "parent")
        parent = f"online.start={folder / 'parent'}"
        model = Updated(path, folder / "online", parent, "features.hashing=8").model
    start = next((word for word in words if word in ("scratch", "shrunk", "linear")), None)
    model = randomised(model, str(path), rng, start)
    return model, [draw() if draw else table_row(rng, model) for _ in range(150)]


def with_random_rules(model, rng, *, alone):
    """The most rules that a model has, `alone`, or fewer beside every second family's features."""
    old = model.featurizer
    new = with_rules(old, random_rules(old, 400 if alone else 150, rng))
    owners = new.vocabulary.family
    keep = np.flatnonzero((owners >= len(old.families)) | (owners % 2 < 1 - alone))
    weights = np.zeros((len(model.weights), len(keep)))
    return replace(model, featurizer=new.select(keep), weights=weights)


def with_steps(model):
    old = model.featurizer
    families = [
        f.with_edges(f.column.edges, stepped=True) if isinstance(f, Quantity) else f
        for f in old.families
    ]
    keep = [at for at, name in enumerate(old.names()) if not name.endswith(" inf)")]
    new = type(old)(families, old.vocabulary, old.n_features, old._definitions).select(keep)
    return replace(model, featurizer=new, weights=model.weights[:, keep])
