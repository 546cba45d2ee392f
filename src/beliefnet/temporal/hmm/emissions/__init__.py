"""What a state emits. A kind of emission can be learned and loaded once its class is defined."""

from .base import Emission, FitSettings, emission_class
from .categorical import Categorical
from .gaussian import Gaussian
from .mixture import GaussianMixture
from .poisson import Poisson

__all__ = [
    "Categorical",
    "Emission",
    "FitSettings",
    "Gaussian",
    "GaussianMixture",
    "Poisson",
    "emission_class",
]
