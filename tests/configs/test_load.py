import numpy as np
import pytest

from lassoflow.configs import Config, load_config
from lassoflow.configs.load import SHIPPED
from lassoflow.configs.schema import GatesConfig
from lassoflow.core.errors import InputError
from lassoflow.solvers.dispatch import is_multinomial
from lassoflow.solvers.penalty import Penalty
from lassoflow.training.settings import Settings

CLEAN = "data:\n  label: größe\nsearch:\n  tol: 1e-4\n  Cs: [1, 0.1]\n"


@pytest.fixture
def load_text(tmp_path):
    def load(content, *overrides):
        file = tmp_path / "my.yaml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(file, overrides=overrides)

    return load


def test_the_default_grid_has_sixteen_values_from_a_hundredth_to_a_hundred():
    np.testing.assert_allclose(load_config().search.grid(), np.logspace(-2, 2, 16))


@pytest.mark.parametrize("name", ["demo", "dev", "plain", "prod", "scorecard"])
def test_shipped_configurations_load_by_name(name):
    assert load_config(name) == load_config(SHIPPED[name]) != Config()


def test_overrides_beat_arguments_which_beat_the_file():
    config = load_config("demo", "a.csv", "y", ["data.label=z", "xgboost.rounds=7"])
    assert (config.data.path, config.data.label) == ("a.csv", "z")
    assert (config.xgboost.rounds, config.xgboost.learning_rate) == (7, 0.2)


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("search.Cs=[0.1, 1]", (0.1, 1.0)),
        ("search.Cs=0.5", (0.5,)),
        ("search.class_weight={1: 5, no: 1}", {"1": 5.0, "no": 1.0}),
        ("choice.max_bytes=2MB", 2_000_000),
        ("xgboost.enabled=no", False),
        ("choice.metric=AUC", "auc"),
        ("choice.metric=ａｕｃ.", "auc"),
        ("xgboost.starts=linear", ("linear",)),
        ("data.test=*.csv", "*.csv"),
        ("data.test=day=3/a #1.csv", "day=3/a #1.csv"),
        ("data.delimiter=|", "|"),
        ("data.positive=yes", "yes"),
        ("data.positive=010", "010"),
        ("data.label=", None),
        ("tracking.experiment=2026", "2026"),
    ],
)
def test_override_values(override, expected):
    section, name = override.partition("=")[0].split(".")
    assert getattr(getattr(load_config("demo", overrides=[override]), section), name) == expected


@pytest.mark.parametrize("gate", GatesConfig.model_fields)
def test_false_switches_any_gate_off(gate):
    assert getattr(load_config(overrides=[f"gates.{gate}=false"]).gates, gate) in (None, False, ())


def test_an_override_keeps_a_columns_kind(load_text):
    config = load_text("features: {columns: {body: text}}", "features.columns.body.words=2")
    assert (config.features.columns["body"].kind, config.features.columns["body"].words) == (
        "text",
        (2, 2),
    )


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \n\n"),
        f"---\n# mine\n{CLEAN}choice:\n",
    ],
)
def test_files_as_people_save_them(load_text, content):
    config = load_text(content)
    assert (config.data.label, config.search.tol) == ("größe", 1e-4)
    assert config.search.grid().tolist() == [0.1, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("serch: {tol: 1}", "unknown key 'serch'; did you mean 'search'?"),
        ("search: {l1ratio: 1}", "unknown key 'search.l1ratio'; did you mean 'search.l1_ratio'?"),
        ("search: {max_c: 1}", "did you mean 'search.max_C'?"),
        ("search: {max_nnz: 1}", "did you mean 'choice.max_nnz'?"),
        ("label: y", "did you mean 'data.label'?"),
        ("features: {columns: {a: {bin: 3}}}", "did you mean 'features.columns.a.bins'?"),
        ("search.tol: 1", "write 'search.tol' as nested keys"),
        ("search: {tol: -1}", "search.tol: input should be greater than 0"),
        ("search: {min_C: 5, max_C: 1}", "min_C (5) is above max_C (1)"),
        ("search: {count: 100000}", "less than or equal to 256"),
        ("search: {class_weight: heavy}", "search.class_weight: give balanced, or"),
        ("search: fast", "search holds settings of the form"),
        ("choice: {metric: f2}", "'log_loss', 'auc'"),
        ("threshold: {target: recall}", "needs a value"),
        ("seed: 1\nseed: 2", "my.yaml, line 2: the key 'seed' appears twice"),
        ("seed: 1\ndata: [a\nrefit: true", "my.yaml, line 3"),
        (CLEAN.encode("cp1252"), "my.yaml, line 2: expected plain text in UTF-8"),
        (f"```yaml\n{CLEAN}```\n", "my.yaml, line 1: "),
        ("seed: 1\n---\nseed: 2", "line 2: expected a single document"),
        ("features:\n  columns:\n\tmin_count: 2", "line 3: while scanning for the next token"),
        ("- seed", "expected settings"),
        ("seed: !!python/name:os.getcwd", "line 1"),
        ("\x00\x01", "line 1: expected plain text"),
        pytest.param("#" * 1_000_001, "at most 1,000,000 bytes", id="huge"),
    ],
)
def test_a_bad_file_gets_one_line_naming_the_cause(load_text, text, message):
    with pytest.raises(InputError) as caught:
        load_text(text)
    assert message in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_missing_file_lists_the_shipped_names():
    with pytest.raises(InputError, match="demo, dev, plain, prod"):
        load_config("staging")


def test_an_override_needs_an_equals_sign():
    with pytest.raises(InputError, match="KEY=VALUE"):
        load_config(overrides=["seed"])


@pytest.mark.parametrize(
    ("override", "penalty", "l1_ratio", "block"),
    [
        ("seed=0", "l1", 1, False),
        ("search.l1_ratio=0.3", "elasticnet", 0.3, False),
        ("search.penalty=elasticnet", "elasticnet", 0.5, False),
        ("search.l1_ratio=0", "l2", 0, False),
        ("search.penalty=L2", "l2", 0, False),
        ("search.penalty=l0", "l0", 1, True),
        ("search.order=random", "l1", 1, True),
    ],
)
def test_penalty_l1_ratio_and_solver_follow_each_other(override, penalty, l1_ratio, block):
    config = load_config(overrides=[override])
    search, kind = config.search, Penalty.named(penalty, 1, l1_ratio)
    assert (search.penalty, search.l1_ratio) == (penalty, l1_ratio)
    assert [is_multinomial(n, kind, Settings.of(config).problem.solver) for n in (2, 3)] == [
        block,
        True,
    ]
    assert type(search).model_validate(search.model_dump()) == search


def test_a_penalty_that_contradicts_l1_ratio_is_refused():
    with pytest.raises(InputError, match=r"l1_ratio 0\.3 needs elasticnet, not l2"):
        load_config(overrides=["search.penalty=l2", "search.l1_ratio=0.3"])


@pytest.mark.parametrize("label", ["no", "010", "1e-4", "1_000", "12:30", "2026-03-07"])
def test_a_label_in_a_file_stays_as_it_was_written(load_text, label):
    assert load_text(f"data:\n  positive: {label}").data.positive == label
