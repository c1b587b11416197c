# @package _global_
# Paper 1's pipeline, with everything chosen without the test bearing.
defaults:
  - override /features: time
  - override /method: life_fraction
  - override /model: elm
