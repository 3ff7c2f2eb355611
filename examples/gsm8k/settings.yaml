# Sized for two CPU cores.
steps: 6
groups: 8
groupSize: 4
topLayers: 12
heldOutTasks: 100
sampling: { maxTokens: 48 }
warmStart: { steps: 10, batchSize: 4, learningRate: 1.0e-3 }
