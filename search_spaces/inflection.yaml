# One inflection model for all of a corpus's languages, made for a few hundred examples of each:
#   raysweep run inflection --data DIR
task: inflection
k: all
seeds: [0]
model: {language_tag: true, dropout: 0.15}
train:
  max_steps: 4000
  eval_every: 1000
  lr: 2.0e-3
  warmup: 400
  schedule: linear
  weight_decay: 0.1
  label_smoothing: 0.1
  augment: 0.7
