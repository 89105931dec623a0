# Will a flight from New York arrive over 15 minutes late? Each row holds what was known an hour
# before its scheduled departure. The run finds the dates, and tests on the last weeks of the year.
data:
  path: demo:flights
  label: late
features:
  columns:
    flight: categorical
    block_time: categorical
    # No month or week comes round again within the table's one year.
    month: ignore
    week: ignore
# These two sections only save time.
split:
  negative_rate: 0.25
xgboost:
  rounds: 60
  learning_rate: 0.2
tracking:
  experiment: lassoflow-demo
