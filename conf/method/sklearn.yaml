# Any regressor with scikit-learn's interface: set method.estimator._target_, and add its
# arguments with +method.estimator.NAME=VALUE.
_target_: rulkit.methods.Estimator
estimator:
  _target_: sklearn.ensemble.HistGradientBoostingRegressor
inputs: [change, age] # and level
target: life_fraction # or onset, capped
cap_s: ${cap_s}
max_rows: 200 # per training bearing; null keeps all
validate: true # fit the inner folds too, for the validation error
seed: ${seed}
