defaults:
  - _self_
  - data: simulated
  - features: time
  - model: elm
  - method: life_fraction
  - protocol: auto

seed: 0
device: auto # or cpu, cuda, cuda:N
trials: 1 # random regressors to average over; the paper uses 100
cache_dir: null # the user's cache folder
refit: false # true ignores the fits and the finished jobs that earlier runs left
cap_s: null # the time left above which a capped label is flat
baselines: {} # further models on the same folds and features
cost:
  failure: 10 # in planned replacements
  notice: 0.005 # from order to replacement, as a share of the median life
  notice_s: null # or in seconds

hydra:
  job:
    name: train
    chdir: false
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
    # Named by its overrides, so a job finds its folder again when the sweep grows.
    subdir: ${job_folder:${hydra.overrides.task}}
  callbacks:
    plan:
      _target_: rulkit.train.sweep.Plan
  job_logging:
    formatters:
      plain:
        format: "%(message)s"
    filters:
      once:
        (): rulkit.progress.Once
    handlers:
      console:
        filters: [once]
        formatter: plain
        level: WARNING # train.log has the rest
  help:
    template: |
      Train and test a method, and write its metrics, predictions, model and report.

        rulkit train +experiment=elm_grid
        rulkit train +experiment=elm_grid data=pronostia data.root=DIR
        rulkit train +experiment=forecast data=folder "data.root='Pump (3)'" data.sample_rate=25600 data.interval_s=600
        rulkit train +experiment=leaderboard data=pronostia data.root=DIR
        rulkit train -m +experiment=elm_grid seed=0,1,2

      Groups (choose with group=option, or +experiment=option):

      $APP_CONFIG_GROUPS
      Settings (change with key=value):

      $CONFIG
