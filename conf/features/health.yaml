name: health
channels: null
