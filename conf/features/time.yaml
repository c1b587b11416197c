name: time
channels: [0] # from 0; null takes all
