# One pronunciation model for all of a corpus's languages. With SIGMORPHON 2020's task 1 in DIR:
#   raysweep run g2p-all --data DIR
task: g2p
k: all
seeds: [0]
model: {language_tag: true, dropout: 0.15}
train:
  max_steps: 24000
  eval_every: 2000
  lr: 2.0e-3
  warmup: 800
  schedule: linear
  weight_decay: 0.1
  label_smoothing: 0.1
