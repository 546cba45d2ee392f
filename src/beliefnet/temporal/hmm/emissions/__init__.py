"""What a state emits. A kind of emission can be learned and loaded once its class is defined."""

from .base import Emission as Emission
from .categorical import Bernoulli as Bernoulli
from .categorical import Categorical as Categorical
from .gamma import Gamma as Gamma
from .gaussian import Gaussian as Gaussian
from .independent import Independent as Independent
from .mixture import GaussianMixture as GaussianMixture
from .poisson import Poisson as Poisson
from .regression import Regression as Regression
from .von_mises import VonMises as VonMises
