# @package _global_
# Paper 2: a local RUL model for each health state.
defaults:
  - override /features: health
  - override /method: health_states
