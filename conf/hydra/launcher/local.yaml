# Parallel jobs on this machine: as many at once as cpus_per_task fits into its cores.
defaults:
  - submitit_local

cpus_per_task: 1
gpus_per_node: 1 # without it, submitit hides the GPU
timeout_min: 100000 # a job's time includes its wait for cores
