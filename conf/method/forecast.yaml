_target_: rulkit.methods.Forecast
window: 3 # snapshots in the trailing median
early_alarms: 0.02 # the share of the first half of life that may be in alarm
