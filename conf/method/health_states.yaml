# The API reference explains each key, under HealthStates.
_target_: rulkit.methods.HealthStates
states: 3
window: 11
variance: 0.98
classifier_features: 11
degradation_features: 14
failure_features: 4
C: null
gamma: null
epsilon: 0.01
max_rows: 300
weights: late
scaling: state
selector: rrelieff
width: grid
beyond: edge
validate: false # true gives the validation error that a fair sweep and Optuna need
seed: ${seed}
