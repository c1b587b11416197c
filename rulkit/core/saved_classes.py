"""The classes of rulkit that a saved file may name, by the module that each is imported from.

A file names a class of ours without its module, so a class may move: change its line here. Renaming
one needs a migration. A module is imported only when a file asks for one of its classes.
"""

SAVED_CLASSES = {
    "rulkit.core": ("Bearing", "Channel", "FeatureTable", "Limit", "Prediction"),
    "rulkit.core.targets": ("Target",),
    "rulkit.evaluation.screening": ("TrainingRange",),
    "rulkit.extraction": ("FeatureSet", "LogSpectrum", "RawSnapshots"),
    "rulkit.features": ("TimeFeatures",),
    "rulkit.methods": (
        "Clock",
        "Estimator",
        "Forecast",
        "HealthStates",
        "LifeFraction",
        "Neural",
        "PooledClock",
        "Threshold",
    ),
    "rulkit.methods.by_condition": ("ByCondition",),
    "rulkit.methods.forecast.damaged": ("DamageLaw",),
    "rulkit.methods.forecast.healthy": ("HealthyStage",),
    "rulkit.methods.health_states.labelling": ("Labelling",),
    "rulkit.methods.health_states.local_models": ("LocalModel",),
    "rulkit.methods.neural.inputs": ("Inputs",),
    "rulkit.methods.neural.interval": ("Interval",),
    "rulkit.models": (
        "ELM",
        "ELMGrid",
        "FuzzyCMeans",
        "MLP",
        "MLPGrid",
        "MinMaxScaler",
        "PCA",
        "SVC",
        "SVR",
        "SVRGrid",
        "StandardScaler",
    ),
    "rulkit.models.evidence": ("SoftScaler",),
    "rulkit.models.neural": ("GRU", "TCN", "Transformer", "Waveform"),
    "rulkit.models.posterior": ("LifePosterior",),
    "rulkit.serving.fleet.positions": ("Life", "Position"),
    "rulkit.serving.input_form": ("InputForm",),
    "rulkit.serving.model": ("Model",),
}
