# The study of Rahbar, "The Curse of Multilinguality in Lexical Normalization": 408 trials an arm.
# For one arm alone: raysweep run paper --set arms=growing
data: multilexnorm
languages: [da, de, en, es, hr, iden, it, nl, sl, sr, tr, trde]
subsets_per_k: 12
repeats: 4          # k = 12 has one subset, so each seed runs it four times
seeds: [0, 1, 2]
model: {width: 128, layers: 3, heads: 4, feedforward: 512, dropout: 0.1}
train: {max_steps: 8000, batch_size: 256, lr: 3.0e-4, eval_every: 500, patience: 3000}
arms:
  growing: {}             # every language brings all its training data
  fixed: {budget: 20000}  # the languages of a subset share 20,000 tokens
