"""What each release wrote must still open, whole. `write_fixtures.py` made the folders."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from lassoflow.configs import load_config
from lassoflow.flows import pipeline
from lassoflow.models import SavedSelector, load_model
from lassoflow.tracking.registry.profile import DataProfile
from support.homes import home as home
from support.reading import source_of

RELEASES = sorted(Path(__file__).parent.glob("[0-9]*"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def expected(release):
    with np.load(release / "expected.npz") as arrays:
        return dict(arrays)


def test_the_first_release_is_among_them():
    assert RELEASES[0].name == "0.1.0"


@pytest.mark.parametrize("name", ["linear", "xgboost", "multiclass", "selector", "ftrl", "fobos"])
def test_model_gives_the_same_probabilities(release, expected, name):
    model = load_model(release / name)
    assert model.nnz
    np.testing.assert_allclose(
        model.predict_proba(release / "later.csv"), expected[name], rtol=1e-5
    )


def test_selector_gives_the_same_matrix(release, expected):
    matrix = SavedSelector(release / "selector").transform(release / "later.csv")
    np.testing.assert_allclose(matrix.toarray(), expected["reduced"], rtol=1e-6)


@pytest.mark.parametrize("name", ["ftrl", "fobos"])
def test_online_state_remembers_its_files_and_learns_on(release, expected, name, tmp_path):
    folder = shutil.copytree(release / name, tmp_path / name)

    def probabilities_after(file):
        pipeline.update(load_config(None, str(release / file), None, []), folder)
        return load_model(folder).predict_proba(release / "later.csv")

    np.testing.assert_allclose(probabilities_after("rows.csv"), expected[name], rtol=1e-5)
    assert not np.allclose(probabilities_after("later.csv"), expected[name])


def test_profile_still_knows_its_vocabulary(release):
    profile = DataProfile.open(release / "profile")
    counts = profile.unseen_terms(source_of(release / "rows.csv").batches())
    assert profile.label_rates == {"no": 0.75, "yes": 0.25}
    assert profile.marks.tolist() == [0, 1, 2]
    assert counts["colour"][0] == 0 < counts["colour"][1]
