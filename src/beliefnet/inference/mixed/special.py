"""The standard normal distribution for kernels, cut to an interval however far out that is."""

import math

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.graphical.scale import LOG_ROOT_TWO_PI
from beliefnet.inference.mixed.columnwise import larger, where

_FAR = -30.0  # below this `erfc` nears underflow, and the asymptotic series is exact
_UNDERFLOW = -700.0
_NARROW = 0.05  # across less, a midpoint rule of second order is right to eight digits

# Acklam's rational approximations of the quantile, with a relative error near 1e-9.
CENTRE = 0.5 - 0.02425
_CENTRE_ABOVE = (
    -3.969683028665376e01,
    2.209460984245205e02,
    -2.759285104469687e02,
    1.383577518672690e02,
    -3.066479806614716e01,
    2.506628277459239,
)
_CENTRE_BELOW = (
    -5.447609879822406e01,
    1.615858368580409e02,
    -1.556989798598866e02,
    6.680131188771972e01,
    -1.328068155288572e01,
    1.0,
)
_TAIL_ABOVE = (
    -7.784894002430293e-03,
    -3.223964580411365e-01,
    -2.400758277161838,
    -2.549732539343734,
    4.374664141464968,
    2.938163982698783,
)
_TAIL_BELOW = (
    0.0,
    7.784695709041462e-03,
    3.224671290700398e-01,
    2.445134137142996,
    3.754408661907416,
    1.0,
)
_ROOT_HALF_BITS = int(np.float64(0.5**0.5).view(np.int64))
_LOG_SERIES = tuple(2 / k for k in range(15, 0, -2))
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(11, -1, -1))


@kernel(inline=True, helper=True, reorder=True)
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    total = 0.0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@kernel(inline=True, helper=True)
def exp(x: float) -> float:
    """Of a number up to 0, to fourteen digits. Unlike the C library's, loops over it vectorise."""
    bounded = larger(x, _UNDERFLOW)
    exponent = np.rint(bounded * (1 / math.log(2)))
    power_of_two = np.int64((np.int64(exponent) + 1023) << 52).view(np.float64)
    power = power_of_two * _polynomial(_EXP_SERIES, bounded - exponent * math.log(2))
    return where(x > _UNDERFLOW, power, 0.0)


@kernel(inline=True, helper=True)
def log(x: float) -> float:
    """Of a positive, normal float, to twelve digits; loops over it vectorise too."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)  # from root 1/2 to root 2
    t = (mantissa - 1) / (mantissa + 1)
    logarithm = exponent * math.log(2) + t * _polynomial(_LOG_SERIES, t * t)
    return where(x < math.inf, logarithm, x)


@kernel(helper=True)
def _tail_quantile(log_p: float) -> float:
    root = math.sqrt(-2 * log_p)
    return _polynomial(_TAIL_ABOVE, root) / _polynomial(_TAIL_BELOW, root)


@kernel(inline=True, helper=True)
def central_quantile(p: float) -> float:
    """Right within CENTRE of a half. Loops over it vectorise."""
    centred = p - 0.5
    square = centred * centred
    return centred * _polynomial(_CENTRE_ABOVE, square) / _polynomial(_CENTRE_BELOW, square)


@kernel(inline=True, helper=True)
def quantile(p: float) -> float:
    if abs(p - 0.5) > CENTRE:
        return math.copysign(_tail_quantile(math.log(max(min(p, 1 - p), 1e-17))), p - 0.5)
    return central_quantile(p)


@kernel(inline=True, helper=True)
def log_density(z: float) -> float:
    return -z * z / 2 - LOG_ROOT_TWO_PI


@kernel(helper=True)
def log_cdf(z: float) -> float:
    if z > _FAR:
        return math.log(math.erfc(-z / math.sqrt(2)) / 2)
    t = 1 / (z * z)
    return log_density(z) + math.log((1 - t * (1 - 3 * t * (1 - 5 * t * (1 - 7 * t)))) / -z)


@kernel(helper=True)
def log_between(low: float, high: float) -> float:
    """The log probability of an interval."""
    if low >= high:
        return -math.inf
    if low > -high:  # the lower tail keeps its digits
        low, high = -high, -low
    width, middle = high - low, (low + high) / 2
    if width * max(-low, 1.0) < _NARROW:
        return log_density(middle) + math.log(width * (1 + (middle**2 - 1) * width**2 / 24))
    if high > _FAR:
        return math.log((math.erfc(-high / math.sqrt(2)) - math.erfc(-low / math.sqrt(2))) / 2)
    upper = log_cdf(high)
    return upper + math.log1p(-math.exp(log_cdf(low) - upper))


@kernel(helper=True)
def quantile_between(p: float, low: float, high: float) -> float:
    """The quantile of a standard normal that is cut to an interval."""
    sign = 1.0
    if low > -high:
        sign, p, low, high = -1.0, 1 - p, -high, -low
    upper = log_cdf(high)
    below = math.exp(log_cdf(low) - upper)
    log_p = upper + math.log(max(below + p * (1 - below), 1e-17))
    z = quantile(math.exp(log_p)) if log_p > _FAR else _tail_quantile(log_p)
    if z < _FAR:  # past the reach of the approximation: Newton's method
        for _ in range(4):
            z -= (log_cdf(z) - log_p) / (-z - 1 / z)
    return sign * min(max(z, low), high)


@kernel(helper=True)
def moments_between(low: float, high: float) -> tuple[float, float]:
    """The mean and the variance, to a few digits, of a standard normal cut to an interval."""
    nearest = min(max(0.0, low), high)
    if high - low < _NARROW or abs(nearest) > -_FAR:
        return nearest, 0.0
    low, high = max(low, 2 * _FAR), min(high, -2 * _FAR)
    log_mass = log_between(low, high)
    at_low, at_high = math.exp(log_density(low) - log_mass), math.exp(log_density(high) - log_mass)
    mean = at_low - at_high
    return mean, min(max(1 + low * at_low - high * at_high - mean * mean, 0.0), 1.0)
