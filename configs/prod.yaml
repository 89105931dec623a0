# Unattended training: the full grid, a tighter certificate and a patient challenger.
search:
  max_passes: 3000
refine:
  tol: 5e-4
xgboost:
  rounds: 1000
tracking:
  experiment: lassoflow-prod
