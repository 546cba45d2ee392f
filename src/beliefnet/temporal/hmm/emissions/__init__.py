"""What a state emits. A kind of emission can be learned and loaded once its class is defined."""

from .base import Emission as Emission
from .categorical import Categorical as Categorical
from .gaussian import Gaussian as Gaussian
from .mixture import GaussianMixture as GaussianMixture
from .poisson import Poisson as Poisson
