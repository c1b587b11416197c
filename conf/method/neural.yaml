_target_: rulkit.methods.Neural
network: ${network}
window: 32 # snapshots
inputs: [change, age] # and level
lr: [0.005, 0.02] # searched on held-out training bearings
weight_decay: 0.1
jitter: null # 0.5, or 0 for a LightningModule
batch_size: 32
batches_per_epoch: 16
patience: 4 # epochs
target: life_fraction # or onset, capped
cap_s: ${oc.select:cap_s,null}
adaptation: none # or dann, mmd, with protocol=transfer
adaptation_weight: 0.1
trials: ${trials}
seed: ${seed}
trainer: ${trainer}
