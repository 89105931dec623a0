# An additive model of ranges and levels, for `lassoflow export --format scorecard`.
features:
  scaled: false
discover:
  max_tests: 1
choice:
  max_nnz: 40  # steps and levels. Each column takes a line or two more on the card.
xgboost:
  enabled: false
