"""Public data whose labels are numbers, for squared error and as counts."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.support.places import PUBLIC

# A matrix, and its labels for each family.
Numbers = tuple[sp.csr_matrix, dict[str, np.ndarray]]


def _tf_idf(texts: pd.Series) -> sp.csr_matrix:
    return TfidfVectorizer(ngram_range=(1, 2)).fit_transform(texts)


def imdb() -> Numbers:
    """Each reviewer's stars, from 1 to 10."""
    reviews = pd.read_parquet(PUBLIC / "imdb" / "train.parquet")
    return _tf_idf(reviews["text"]), {"gaussian": reviews["rating"], "poisson": reviews["rating"]}


def sentences() -> Numbers:
    """The mean rating, from −4 to 4. The count is derived: that rating plus 4, rounded."""
    table = pd.read_csv(PUBLIC / "tables" / "sentence_scores.csv.gz", keep_default_na=False)
    scores = table["score"]
    return _tf_idf(table["text"]), {"gaussian": scores, "poisson": (scores + 4).round()}


def newsgroups() -> Numbers:
    """Derived labels: a post's quoted lines, which has a heavy tail, and the log of 1 more."""
    texts = pd.read_parquet(PUBLIC / "20news" / "train.parquet")["text"]
    quoted = texts.str.count("\n>")
    return TfidfVectorizer().fit_transform(texts), {"gaussian": np.log1p(quoted), "poisson": quoted}


def table(name: str, label: str) -> Numbers:
    """Scaled numbers and one-hot categories, under the publisher's label."""
    columns = pd.read_csv(PUBLIC / "tables" / f"{name}.csv.gz")
    y, numbers = columns.pop(label), columns.select_dtypes("number").columns
    columns[numbers] = (columns[numbers] - columns[numbers].mean()) / columns[numbers].std()
    return sp.csr_matrix(pd.get_dummies(columns).to_numpy(float)), {"gaussian": y, "poisson": y}


WIDE: dict[str, Callable[[], Numbers]] = {
    "imdb": imdb,
    "sentences": sentences,
    "20news": newsgroups,
}
NARROW: dict[str, Callable[[], Numbers]] = {
    name: partial(table, name, label)
    for name, label in [("diamonds", "price"), ("doctor_visits", "mdu"), ("ames", "Sale_Price")]
}
