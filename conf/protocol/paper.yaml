name: paper
