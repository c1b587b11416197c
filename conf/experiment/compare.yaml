# @package _global_
# The ELM, the SVR and the ANN on the same folds, rows and features.
defaults:
  - /model@baselines.svr: svr
  - /model@baselines.mlp: mlp
  - _self_

model:
  max_rows: 100
baselines:
  svr:
    max_rows: ${method.max_rows}
  mlp:
    max_rows: ${method.max_rows}
