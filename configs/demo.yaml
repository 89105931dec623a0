# Will a flight from New York arrive over 15 minutes late? Timetable columns only.
data:
  path: demo:flights
  label: late
features:
  columns:
    date: categorical
    month: categorical
    week: categorical
    weekday: categorical
    hour: categorical
    day_part: categorical
    arrival_hour: categorical
    block_time: categorical
    carrier: categorical
    flight: categorical
    origin: categorical
    dest: categorical
split:
  validation: 0.1
  test: 0.1
xgboost:
  starts: [scratch, linear]
  rounds: 60
  patience: 10
  learning_rate: 0.3
tracking:
  experiment: lassoflow-demo
