_target_: rulkit.models.ELMGrid
C: null # the paper's 2^-24 ... 2^25
hidden: null # the paper's 10, 20 ... 1000
exhaustive: false # true scores every point on all rows
max_rows: null
