# The "flights" of the benchmarks: the demo's timetable columns, and 20 crosses. A random split lets
# the crosses of a date matter, which makes a hard problem for a solver. It is no forecast.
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
  other_columns: ignore
  crosses:
    - [date, origin]
    - [date, carrier]
    - [date, dest]
    - [date, hour]
    - [date, day_part]
    - [date, arrival_hour]
    - [date, origin, hour]
    - [date, origin, day_part]
    - [date, carrier, day_part]
    - [date, dest, day_part]
    - [date, carrier, origin]
    - [date, carrier, hour]
    - [date, carrier, dest]
    - [week, dest]
    - [month, carrier, flight]
    - [month, carrier]
    - [weekday, hour]
    - [carrier, flight]
    - [carrier, origin, dest]
    - [dest, block_time]
split:
  random: true
  validation: 0.1
  test: 0.1
xgboost:
  starts: [scratch, linear]
  rounds: 60
  patience: 10
  learning_rate: 0.3
tracking:
  experiment: lassoflow-demo
