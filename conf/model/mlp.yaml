_target_: rulkit.models.MLPGrid
hidden: null # the paper's 5 ... 30
epochs: 10000
patience: 1000
lr: 0.01
trainer: {} # arguments of Lightning's Trainer
checkpoint_dir: ${cache:checkpoints,${cache_dir}}
max_rows: 100
