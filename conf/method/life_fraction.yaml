_target_: rulkit.methods.LifeFraction
feature_counts: [10, 20, 30, 40, 50, 60]
k: 10 # RReliefF's neighbours
rank_sigma: null # equal weights for the neighbours
max_rows: ${model.max_rows} # per training bearing; null keeps all
target: life_fraction # or onset, capped
cap_s: ${cap_s}
trials: ${trials}
search_trials: 10 # the most trials that the search averages over
seed: ${seed}
