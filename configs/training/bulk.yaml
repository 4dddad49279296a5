# The first training of terfenol-d-bulk (docs/design.md).
epochs: 120
batch_size: 16
learning_rate: 3e-3
weight_decay: 0.01
members: 1
