# A sub-folder per bearing and a file per snapshot. docs/data.md explains each key.
_target_: rulkit.data.Folder
name: folder
root: null
sample_rate: null
interval_s: null
columns: null
shaft_rpm: null
geometry: null
scale: null
pattern: null
decimal: null
day_first: null
time_format: null
bearings: null
failed: null # all or none, unless runs.csv says who failed
operating: null
unit: null
machine_group: null
mounting: null
expected_life_s: null
description: null # by default, rulkit.toml in the root
end_of_life: last_file # or 20g: before the first channel first passes 20 g
