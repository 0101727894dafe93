# The frontier of an attention LSTM. Add --data DIR for your own corpus.
data: demo
trainer: lstm.py:AttentionLSTM
k: [1, 4]
seeds: [0]
model: {hidden: 48}  # a key of the trainer's own; a list would be a grid axis
train: {max_steps: 300, batch_size: 64, lr: 1.0e-2, eval_every: 100}
