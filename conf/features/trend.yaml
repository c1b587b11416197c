name: trend
channels: null
