"""scikit-learn estimators that featurize and select on a raw table, with no server or cache."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lassoflow.configs import load_config
from lassoflow.configs.schema import Config
from lassoflow.core.errors import InputError, Warn, counted, log
from lassoflow.datasets.engines.engine import ThreadEngine
from lassoflow.datasets.readers.arrow import dictionary_columns, plain_columns
from lassoflow.datasets.readers.columns import canonical_label, check_names
from lassoflow.datasets.readers.jsonl import keys_of
from lassoflow.datasets.source import open_data
from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.models.frames import typed_table
from lassoflow.models.model import Model
from lassoflow.models.output import distinct
from lassoflow.solvers.estimator_base import check_number_family, is_quantity, needs_positive
from lassoflow.solvers.validation import check_sample_weight, encode_labels
from lassoflow.training.measuring import measured
from lassoflow.training.procedure import read_rows, select_model
from lassoflow.training.refitting import refit
from lassoflow.training.runner import ScratchRunner
from lassoflow.training.settings import Settings

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_WEIGHT, _GROUP = "(sample_weight)", "(groups)"
# Any classes, the label column, and the settings that go with it.
_Labels = tuple[ClassTarget | None, pa.Array, dict[str, Any]]
_SECTIONS = "features", "split", "discover", "search", "choice", "refine", "compute"


def _is_matrix(X: Any) -> bool:
    """Whether it is an array or a list of rows, whose columns have places but no names."""
    if isinstance(X, list | tuple):
        return not any(isinstance(row, Mapping) for row in X[:1])
    is_named = hasattr(X, "columns") or hasattr(X, "iloc")
    return sp.issparse(X) or (hasattr(X, "__array__") and not is_named)


def _training_table(X: Any) -> pa.Table:
    """With plain types, but for the categories, which the file must declare too."""
    if isinstance(X, list) and X and all(isinstance(row, Mapping) for row in X):
        X = {key: [row.get(key) for row in X] for key in keys_of(X)}
    typed = typed_table(X, None, None)
    table = plain_columns(typed, None)
    check_names("X", table.column_names)
    for name in dictionary_columns(typed.schema):
        at = table.column_names.index(name)
        table = table.set_column(at, name, table[name].dictionary_encode())
    return table


def _target(classes: np.ndarray) -> ClassTarget:
    """The classes as the readers spell them, in scikit-learn's order."""
    names = [str(label).strip() for label in classes]
    if len({*names}) < len(names):
        raise InputError("y holds labels that differ only in their outer spaces; strip those")
    if not all(map(canonical_label, names)):
        raise InputError("y holds a blank label or 'nan', which counts as no label; drop its rows")
    are_numbers = classes.dtype.kind in "biuf"
    return ClassTarget(classes=tuple(map(canonical_label, names) if are_numbers else names))


def _linear_model(config: Config, target: ClassTarget | None, scratch: Path, warn: Warn) -> Model:
    """The linear model of `train`, without the work that only its report needs."""
    settings = replace(Settings.of(config), fits_dense=False)
    run = ScratchRunner(settings, ThreadEngine(config.compute.n_jobs), scratch, warn)
    with open_data(config.data) as source:
        rows = read_rows(run, source, target, None if target else "y is taken as a number")
    data, selection = select_model(run, rows)
    return measured(run, data, refit(run, data, selection)[1])["linear"].model()


@dataclass(repr=False, eq=False)
class _TableEstimator(BaseEstimator):
    max_features: int | None = None
    _: KW_ONLY
    config: str | Path | None = None
    settings: Mapping[str, Any] | None = None
    random_state: int = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to a pandas, Polars or Arrow table. Rows of one of `groups` are held out together."""
        is_matrix = _is_matrix(X)
        table = _training_table(self._named(X, reset=True) if is_matrix else X)
        if y is None:
            raise InputError("fit requires y to be passed, but the target y is None")
        label = getattr(y, "name", None)
        if not label or type(label) is not str or label in table.column_names:
            label = distinct([*table.column_names, "label"])[-1]
        y = column_or_1d(y, warn=True)
        check_consistent_length(range(len(table)), y, groups)
        if len(table) < 2:
            raise InputError(f"X has {counted(len(table), 'sample')}, too few to train on")
        if not is_matrix:
            self.feature_names_in_ = np.array(table.column_names, object)
            self.n_features_in_ = table.num_columns
        target, labels, given = self._labels(y)
        extra: dict[str, Any] = {label: labels}
        given |= {"choice.max_nnz": self.max_features, "seed": self.random_state}
        if sample_weight is not None:
            extra[_WEIGHT] = check_sample_weight(sample_weight, len(table))
            given |= {"data.weight": _WEIGHT}
            if not extra[_WEIGHT].any():
                raise InputError("every sample weight is zero")
        if groups is not None:
            extra[_GROUP] = np.unique(groups, return_inverse=True)[1]
            given |= {"split.group": _GROUP, f"features.columns.{_GROUP}": "ignore"}
        for name, values in extra.items():
            table = table.append_column(name, pa.array(values))
        with tempfile.TemporaryDirectory(prefix="lassoflow-") as scratch:
            pq.write_table(table, file := Path(scratch, "X.parquet"))
            # X and y take the place of all that the config says of its own data.
            given = {"data": {"path": str(file), "label": label}} | given
            config = load_config(self.config, overrides=self._overrides(given))

            def warn(message: str) -> None:
                log.warning(message.replace(str(file), "X"))

            try:
                self.model_ = _linear_model(config, target, Path(scratch), warn)
            except InputError as error:
                raise InputError(str(error).replace(str(file), "X")) from None
        return self

    def effects(self) -> "pd.DataFrame":
        """A row for each range of a number and level of a category, the main columns first.

        An `effect` is what the level adds to the score of the average training row. Over a range it
        runs straight to `effect_at_high`. `overall`, which the plots show, adds the column's share
        of rules and crosses, if any. `rows`, `share` and `outcome` describe the training rows.
        """
        from lassoflow.models.effects.frames import effects_frame

        return effects_frame(self._model())

    def terms(self) -> "pd.DataFrame":
        """A row for each feature, and for each class if there are many, the largest weight first.

        Rules and crosses, whose `kind` is "joint", and the most telling n-grams have the `rows`,
        `share` and `outcome` of training. A number's slope and steps are best read in `effects`.
        """
        from lassoflow.models.effects.frames import terms_frame

        return terms_frame(self._model())

    def plot_effects(self, columns: str | Sequence[str] | None = None) -> "Figure":
        """The report's plots of these columns, or else of the 12 that matter most."""
        from lassoflow.models.effects.plots import plot_effects

        return plot_effects(self._model(), columns)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """What IPython shows: scikit-learn's diagram and, once fitted, the model."""
        bundle: dict[str, str] = super()._repr_mimebundle_(**options)
        if "text/html" in bundle and hasattr(self, "model_"):
            from lassoflow.models.effects.notebook import as_html

            bundle["text/html"] += as_html(self.model_)
        return bundle

    def _model(self) -> Model:
        check_is_fitted(self, "model_")
        return self.model_

    def _labels(self, y: np.ndarray) -> _Labels:
        check_classification_targets(y)
        self.classes_, codes = encode_labels(y, len(y))
        target, are_text = _target(self.classes_), self.classes_.dtype.kind not in "biuf"
        labels = pa.array(target.classes if are_text else self.classes_).take(codes)
        return target, labels, {"data.merge_labels": False} if are_text else {}

    def _named(self, X: Any, *, reset: bool) -> dict[str, np.ndarray]:
        """A matrix's columns, under the names that they had in training or else their places."""
        X = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite="allow-nan")
        names = getattr(self, "feature_names_in_", map(str, range(X.shape[1])))
        return dict(zip(names, X.T, strict=True))

    def _rows(self, X: Any) -> Any:
        check_is_fitted(self, "model_")
        return self._named(X, reset=False) if _is_matrix(X) else X

    def _overrides(self, given: Mapping[str, Any]) -> list[str]:
        settings = dict(self.settings or {})
        if foreign := [key for key in settings if key.partition(".")[0] not in _SECTIONS]:
            raise InputError(
                f"settings takes keys under {', '.join(_SECTIONS)}, not {foreign[0]!r}"
            )
        settings |= {key: value for key, value in given.items() if value is not None}
        return [
            f"{key}={json.dumps(value, default=lambda array: array.tolist())}"
            for key, value in settings.items()
        ]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.categorical = tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        return tags


@dataclass(repr=False, eq=False, kw_only=True)
class _FamilyEstimator(_TableEstimator):
    family: str | None = None
    power: float | None = None
    exposure: str | None = None

    def _numbers(self, y: np.ndarray) -> _Labels:
        values = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        given = {f"data.{name}": getattr(self, name) for name in ("family", "power", "exposure")}
        return None, pa.array(values), given

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = needs_positive(self.family)
        return tags


@dataclass(repr=False, eq=False)
class TableSelector(TransformerMixin, _FamilyEstimator):
    """Learns features from a raw table as `lassoflow select` does, and keeps the few that matter.

    It holds out rows of its own to choose on, and then fits the chosen model on all of them.

    Parameters
    ----------
    max_features : keep at most this many.
    config : as for `--config`, such as "scorecard". `X` and `y` replace its `data`.
    settings : as for `--set`, such as `{"features.columns.debt.monotone": "increasing"}`.
    random_state : seeds the rows that are held out.
    family : "logistic" for classes, or one of `L1Regression`'s. If None, `y` decides as it does in
        `lassoflow train`, so small whole numbers are classes unless there is an exposure.
    power, exposure : as in `TableRegressor`.
    sparse_output : give a CSR matrix, or else an array, which `set_output` needs.

    Attributes
    ----------
    model_ : the linear `Model` that selects.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.read_csv("shop.csv")
    >>> y = X.pop("bought")
    >>> selector = TableSelector(max_features=2).fit(X, y)
    >>> selector.get_feature_names_out().tolist(), selector.transform(X).shape
    (['colour=black', 'size'], (3000, 2))
    """

    _: KW_ONLY
    sparse_output: bool = True

    def transform(self, X: Any) -> Any:
        """The selected features of each row of the table `X`."""
        rows = self._rows(X)
        matrix = self.model_.transform(rows)
        matrix.sort_indices()
        return matrix if self.sparse_output else matrix.toarray()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` gives."""
        return np.array(self._model().feature_names, object)

    def _labels(self, y: np.ndarray) -> _Labels:
        is_number = self.family != "logistic" if self.family else is_quantity(y)
        asks_for_number = self.exposure is not None or self.power is not None
        return self._numbers(y) if is_number or asks_for_number else super()._labels(y)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class TableClassifier(ClassifierMixin, _TableEstimator):
    """The linear model that `lassoflow train` makes, fitted on a raw table.

    Parameters
    ----------
    max_features, config, settings, random_state : as in `TableSelector`.

    Attributes
    ----------
    classes_ : the labels, in the order of `predict_proba`'s columns. Of two, the second is the
        positive one, whose log-odds the effects and constraints describe.
    model_ : the `Model`, with its `feature_names` and `weights`.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.read_csv("shop.csv")
    >>> y = X.pop("bought")
    >>> TableClassifier().fit(X, y).score(X, y) > 0.75
    True
    """

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of shape (rows, classes) for the table `X`."""
        rows = self._rows(X)
        return self.model_.predict_proba(rows)

    def decision_function(self, X: Any) -> np.ndarray:
        """The (rows,) log-odds of `classes_[1]` or, with more classes, (rows, classes) scores."""
        rows, model = self._rows(X), self.model_
        parts = model.map_batches(model.linear_margins, rows)
        scores = np.concatenate([np.empty((0, len(model.weights))), *parts])
        return scores[:, 0] if model.target.positive else scores

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class TableRegressor(RegressorMixin, _FamilyEstimator):
    """The linear model that `lassoflow train` makes of a number, fitted on a raw table.

    Parameters
    ----------
    max_features, config, settings, random_state : as in `TableSelector`.
    family : "gaussian", "poisson", "gamma" or "tweedie". If None, it is found as `train` finds that
        of a quantity, even where `y` holds only a few whole numbers.
    power : for "tweedie", above 1 and below 2. The default is 1.5.
    exposure : the name of a column of `X`, such as years insured, that scales the expected value.
        It gives no feature.

    Attributes
    ----------
    model_ : the `Model`, with its `feature_names` and `weights`. Its `target` has the `family`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> sorted(TableRegressor(max_features=2).fit(X, y).model_.feature_names)
    ['bmi', 's5']
    """

    def predict(self, X: Any) -> np.ndarray:
        """The expected value of each row of the table `X`, for its exposure if it has one."""
        rows = self._rows(X)
        return self.model_.predict(rows)

    def _labels(self, y: np.ndarray) -> _Labels:
        check_number_family(self.family or "gaussian")
        return self._numbers(y)
