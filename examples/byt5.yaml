# Does a pretrained model that reads context gain from more languages?
# ByT5-small has 300M parameters, so give each trial a card: raysweep run examples/byt5.yaml --trials-per-gpu 1
data: multilexnorm
trainer: byt5.py:FineTuned
k: [1, 4, 12]
seeds: [0]
keep_weights: false
model: {pretrained: google/byt5-small, context: 5}
train: {max_steps: 4000, batch_size: 64, lr: 1.0e-4, eval_every: 1000, patience: 2000}
