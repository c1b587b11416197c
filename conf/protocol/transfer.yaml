_target_: rulkit.evaluation.transfer.transfer
name: transfer
source: null # a condition or a list; null is all but the target's
target: null # a condition or a list; with +test_data, null is all of that data set
unlabelled: others # the target's other bearings, never the test bearing; or none
