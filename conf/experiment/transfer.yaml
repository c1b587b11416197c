# @package _global_
# One network trained on the source alone, with DANN and with MMD. Set protocol.target, or +test_data.
defaults:
  - /network: tcn
  - /method@neural.method: neural
  - override /features: spectrum
  - override /protocol: transfer
  - _self_

only: null # or a list, such as [source_only,dann]

methods:
  source_only:
    network: ${network}
  dann:
    network: ${network}
    method:
      adaptation: dann
  mmd:
    network: ${network}
    method:
      adaptation: mmd

neural: # for every method that names a network
  method:
    network: null
  features: ${features}
trainer: # arguments of Lightning's Trainer
  max_epochs: 20
