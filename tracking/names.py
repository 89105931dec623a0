"""The name of every metric and tag that lassoflow writes to MLflow. Users' dashboards rely on them.

A name that ends in a slash or a dot is a prefix. Figures go by the names of `Metric`.
"""

# Metrics of a parent run
DATA = "data/"
CHOSEN = "chosen/"
BY_NNZ = "by_nnz/"  # stepped by the number of features; then a figure, `chosen_` or `plain_` one
VALIDATION, TEST, THRESHOLD = "validation/", "test/", "threshold/"  # then the kind of model
WINNING = "winner"  # under TEST, in place of the winner's kind
CONSTANT = "constant"  # likewise, for a number: the model that always predicts the mean
SEARCH_PASSES, SEARCH_CONVERGENCE = "search/passes", "search/convergence"
REGISTRY, DRIFT = "registry/", "drift/"
LATER = "later/"  # of a registered model's run, on rows later than it learned; then a figure
BACKTEST = "backtest/"  # stepped by the period
SECONDS = "seconds/"  # then the stage
ROWS, TOTAL_ROWS, FILES, SKIPPED_FILES = "rows", "total_rows", "files", "skipped_files"
EVALUATION = "evaluation/"  # of `lassoflow evaluate`, as under TEST
SCORE = "score/"  # of score-batch: the mean and percentiles
MISSING_RATE, UNSEEN_RATE = "missing/", "unseen/"  # of score-batch; then the column
PROGRESSIVE_LOSS = "progressive/log_loss"

# Metrics of a point on the curve: in its child run and, if it is chosen, under CHOSEN
C, NNZ, GAP, OBJECTIVE, STREAM_LOSS = "C", "nnz", "gap", "objective", "stream_log_loss"
CONVERGENCE = "convergence"

# A child run's parameter and tags
SEARCH, OUTCOME, IS_CHOSEN, METHOD = "search", "outcome", "chosen", "method"

# Tags of a parent run
FLOW = "lassoflow.flow"
DATA_FINGERPRINT, POSITIVE = "lassoflow.data_fingerprint", "lassoflow.positive"
FAMILY_REASON = "lassoflow.family_reason"  # FAMILY is among a version's tags
EXPOSURE, CHOSEN_BY = "lassoflow.exposure", "lassoflow.chosen_by"
DATA_VERSION = "lassoflow.data_version"  # of a Delta table
WINNER, WINNER_REASON = "lassoflow.champion", "lassoflow.champion_reason"
SPLIT, SPLIT_COLUMN = "lassoflow.split", "lassoflow.split_column"
SPLIT_REASON, TESTED_ON = "lassoflow.split_reason", "lassoflow.tested_on"
REFINEMENT, PROBLEM = "lassoflow.refinement", "lassoflow.problem"
REUSED, WARNINGS, ERROR = "lassoflow.reused", "lassoflow.warnings", "lassoflow.error"
MODEL = "model"  # what score-batch or evaluate used
VERDICT = "lassoflow.verdict"  # of a backtest: whether the reported figures came true
REGISTERED_VERSION = "lassoflow.version"
LIBRARY_VERSION = "version."
FLOW_RUN_ID, FLOW_RUN_URL = "prefect.flow_run_id", "prefect.flow_run_url"
SERVING = "lassoflow.serving"  # only on the champion's run: the registered name, and the alias

# Tags of a model version; the first seven are also its run's
VERSION_OUTCOME = "lassoflow.outcome"  # as DECISION, but it tells "rejected" from "held"
DECISION, REASON = "lassoflow.decision", "lassoflow.reason"
FAILED_GATES, DATA_DATE = "lassoflow.failed_gates", "lassoflow.data_date"
COMPARED_BY = "lassoflow.metric"  # of the figures under REGISTRY
FAMILY = "lassoflow.family"
MOVE = "lassoflow.move."  # then the time in milliseconds at which it got the alias
REPLACED = "lassoflow.replaced"  # the version that held the alias before it
DIGEST = "lassoflow.digest"  # a hash of its content

# Tags of a registered model
OWN_MODEL = "lassoflow.registered"
WITHDRAWN = "lassoflow.withdrawn."  # then the digest of a version that was rolled back
ALIAS = "champion"

# MLflow's own
PARENT_RUN, NOTE, COLOUR = "mlflow.parentRunId", "mlflow.note.content", "mlflow.runColor"
CONTEXT = "mlflow.data.context"
VIEW, NUMBER_VIEW = "mlflow.sharedViewState.lassoflow", "mlflow.sharedViewState.lassoflow-numbers"
