"""Latitude and longitude as points in space, on the WGS 84 ellipsoid.

Tracks are smoothed there and not on a map, so that nothing is distorted by distance from a
centre, and the poles and the date line are places like any other.
"""

import numpy as np

from beliefnet.core.types import Floats

_RADIUS = 6_378_137.0  # metres, at the equator
_SQUASH = (1 - 1 / 298.257223563) ** 2  # the square of the polar radius over that


def to_space(latitude: Floats, longitude: Floats) -> Floats:
    """Degrees to metres from the centre, with shape (rows, 3); all NaN where either is NaN."""
    latitude = np.where(np.isnan(longitude), np.nan, latitude)
    phi, lam = np.radians(latitude), np.radians(longitude)
    normal = _RADIUS / np.sqrt(np.cos(phi) ** 2 + _SQUASH * np.sin(phi) ** 2)
    ring = normal * np.cos(phi)
    return np.stack([ring * np.cos(lam), ring * np.sin(lam), normal * _SQUASH * np.sin(phi)], 1)


def along_surface(chords: Floats) -> Floats:
    """The distances over the ground between points that are so far apart in a straight line."""
    return 2 * _RADIUS * np.arcsin(np.minimum(chords / (2 * _RADIUS), 1))


def to_surface(points: Floats, velocities: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The latitude and longitude that lie in line with each point from the centre, and the
    velocity to the east and to the north."""
    (x, y, z), (u, v, w) = points.T, velocities.T
    phi, lam = np.arctan2(z, _SQUASH * np.hypot(x, y)), np.arctan2(y, x)
    east = np.cos(lam) * v - np.sin(lam) * u
    north = np.cos(phi) * w - np.sin(phi) * (np.cos(lam) * u + np.sin(lam) * v)
    return np.degrees(phi), np.degrees(lam), east, north
