# One model for all of a corpus's languages, to export and use. A CPU is enough.
data: multilexnorm
k: all
seeds: [0]
model: {language_tag: true}
train:
  max_steps: 8000
  eval_every: 2000
  lr: 2.0e-3
  warmup: 400
  schedule: linear
  weight_decay: 0.1
  label_smoothing: 0.1
  language_temperature: 2
  word_power: 0.3
  augment: 0.05
