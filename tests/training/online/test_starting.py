import numpy as np
import pandas as pd
import pytest

from lassoflow.models.folder import save_model
from support.online import Updated
from support.pipeline import as_csv
from support.trained import linear_model_of


def reviews(good, n=600):
    """The word `good` tells the label, among others that do not."""
    rng = np.random.default_rng(0)
    labels, filler = rng.integers(2, size=n), rng.integers(200, size=(n, 6))
    words = [
        [good] * label * (1 + row[0] % 3) + [f"w{k}" for k in row]
        for label, row in zip(labels, filler, strict=True)
    ]
    return pd.DataFrame({"label": labels, "text": [*map(" ".join, words)]})


@pytest.mark.parametrize("weighting", ["sublinear", "tfidf"])
def test_a_start_from_weighted_words_scores_alike_and_learns_new_ones(tmp_path, weighting):
    old, new = (as_csv(reviews(word), tmp_path, f"{word}.csv") for word in ("fine", "superb"))
    batch = linear_model_of(old, f"features.columns.text={{kind: text, weighting: {weighting}}}")
    save_model(batch, tmp_path / "batch")
    start = f"online.start={tmp_path / 'batch'}"

    few = as_csv(reviews("fine")[:2], tmp_path, "few.csv")
    barely_moved = Updated(few, tmp_path / "still", start, "online.start_rows=1000000000").model
    rows = reviews("fine")[2:]
    assert batch.predict_proba(rows)[:, 1].std() > 0.3
    np.testing.assert_allclose(
        barely_moved.predict_proba(rows), batch.predict_proba(rows), atol=1e-4
    )

    model = Updated(new, tmp_path / "online", start).model
    assert model.weights[0, model.feature_names.index("text:superb")] > 0
    row = reviews("superb").to_dict("records")[0]
    np.testing.assert_allclose(model.predict_proba(row), model.predict_proba(new)[:1], atol=1e-6)
