model:
  width: 64
lr: 0.001
samples: 55000
epochs: 5
seed: 0
