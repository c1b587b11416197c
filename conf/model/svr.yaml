_target_: rulkit.models.SVRGrid
C: null # the paper's 2^-4 ... 2^10
gamma: null # the paper's 2^-1 ... 2^13
epsilon: 0.01
max_rows: 100
