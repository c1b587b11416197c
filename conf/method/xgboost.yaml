defaults:
  - sklearn
  - _self_

estimator:
  _target_: xgboost.XGBRegressor
