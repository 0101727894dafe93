# The frontier of pronunciation over SIGMORPHON 2020's 15 languages: raysweep run g2p --data DIR
task: g2p
languages: [ady, arm, bul, dut, fre, geo, gre, hin, hun, ice, jpn, kor, lit, rum, vie]
k: [1, 2, 3, 5, 8, 15]
subsets_per_k: 15
repeats: 4
seeds: [0, 1, 2]
model: {language_tag: true, dropout: 0.15}
train:
  max_steps: 12000
  eval_every: 1000
  lr: 2.0e-3
  warmup: 800
  schedule: linear
  weight_decay: 0.1
  label_smoothing: 0.1
