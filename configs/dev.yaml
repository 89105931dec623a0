# A quick look at new data: a coarse grid, loose tolerances and a short boosting run.
search:
  max_C: 10
  count: 7
  max_passes: 200
refine:
  tol: 1e-2
xgboost:
  starts: [linear]
  rounds: 50
  patience: 10
  learning_rate: 0.2
tracking:
  experiment: lassoflow-dev
