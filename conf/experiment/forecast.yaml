# @package _global_
# The method for your own machines: time left, an interval and an alarm.
defaults:
  - override /features: trend
  - override /method: forecast
