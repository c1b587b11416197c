# Ready-made features, in a file or a folder of them. docs/tables.md explains each key.
_target_: rulkit.data.Table
name: table
root: null
failed: null # all or none, where the data does not say
columns: null
operating: null
unit: null
shaft_rpm: null
machine_group: null
mounting: null
expected_life_s: null
interval_s: null
decimal: null
day_first: null
time_format: null
bearings: null
description: null # by default, the rulkit.toml that lies with the data
end_of_life: last_file
