name: challenge
