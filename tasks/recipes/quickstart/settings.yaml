# Sized for two CPU cores.
steps: 12
groups: 8
groupSize: 8
learningRate: 2.0e-4
momentum: 0.3
topLayers: 12
sampling: { maxTokens: 64 }
warmStart: { steps: 13, batchSize: 4, learningRate: 1.2e-3 }
