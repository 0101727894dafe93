# All 4,095 subsets of the paper's twelve languages, which gives exact Shapley values.
data: multilexnorm
languages: [da, de, en, es, hr, iden, it, nl, sl, sr, tr, trde]
subsets_per_k: all
seeds: [0]
keep_weights: false  # they would take 24 GB
