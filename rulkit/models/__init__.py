"""Regressors, classifiers and scalers: tensors in, tensors out, on their input's device."""

from rulkit.models.cmeans import FuzzyCMeans
from rulkit.models.elm import ELM, ELMGrid, elm_grid
from rulkit.models.mlp import MLP, MLPGrid
from rulkit.models.pca import PCA
from rulkit.models.scalers import MinMaxScaler, StandardScaler
from rulkit.models.svm import SVC, SVR, SVRGrid, svc_grid, svr_grid

__all__ = [
    "ELM",
    "MLP",
    "PCA",
    "SVC",
    "SVR",
    "ELMGrid",
    "FuzzyCMeans",
    "MLPGrid",
    "MinMaxScaler",
    "SVRGrid",
    "StandardScaler",
    "elm_grid",
    "svc_grid",
    "svr_grid",
]
