data: corpus
seeds: [0]
subsets: [[de]]
model: {width: 4, layers: 1, heads: 1, feedforward: 4}
train: {max_steps: 20, batch_size: 4, eval_every: 10}
arms:
  recipe:
    score: all
    train: {warmup: 5, schedule: cosine, label_smoothing: 0.1, word_power: 0.5}
  tuned:
    subsets: [[de, en]]
    target: de
    train: {lr: {loguniform: [1.0e-3, 1.0e-1]}}
    tune: {samples: 2}
  table: {trainer: lookup}
  own: {trainer: "copying.py:Copying", model: {note: [1]}}
  dropped: {}
