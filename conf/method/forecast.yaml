_target_: rulkit.methods.Forecast
window: 3 # readings in the running median
watch_at: 1.25 # the least multiple of the baseline that asks for a watch
alarm_at: 2.4 # the least multiple that raises the alarm
replace_at: 4.0 # the multiple at which the action is `replace now`
