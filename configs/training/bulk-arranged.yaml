# The second training of terfenol-d-bulk (docs/design.md). Add --start-from with the first one's run.
epochs: 70
batch_size: 16
learning_rate: 2e-3
weight_decay: 0.01
