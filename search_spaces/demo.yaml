# A small sweep on the built-in synthetic corpus. It needs neither a network nor a GPU.
data: demo
seeds: [0]
model: {width: 32, layers: 1, heads: 2, feedforward: 64, dropout: 0}
train: {max_steps: 400, batch_size: 64, lr: 5.0e-3, eval_every: 100, patience: 300}
