"""Randomised quasi-Monte Carlo: the uniforms of particles, from shifted copies of a lattice."""

import math

import numpy as np
from numpy import uint64 as u

from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats
from beliefnet.inference.approximate.sampling import uniform
from beliefnet.inference.mixed.columnwise import each
from beliefnet.inference.mixed.particles import Mixture, Particles
from beliefnet.inference.mixed.patches import Patch

# A rank-1 lattice, chosen component by component to suit every size from 2^3 to 2^15 at once.
# Further dimensions take independent uniforms.
_LATTICE = 1 << 15
_GENERATOR = np.array(
    [
        [1, 12691, 8907, 10735, 8379, 6013, 11597, 1697, 10281, 15139],
        [12355, 7033, 4435, 9153, 14299, 5893, 14197, 4807, 6711, 11733],
        [2585, 7207, 4073, 10671, 305, 14699, 2557, 1635, 15205, 8337],
        [9137, 14015, 4817, 3177, 7309, 7071, 1157, 14425, 3123, 3913],
    ],
    np.float64,
).ravel()


@kernel(linked=True)
def lay_out(
    patch: Patch,
    mixture: Mixture,
    particles: Particles,
    scratch: Floats,
    stream: u,
    replicates: int,
    start: int,
    count: int,
) -> None:
    """The uniforms and the components of a block of particles. Their own dimension is the first."""
    radicals, choices = scratch[0], scratch[1]
    for b in range(0, count, replicates):
        index, radical, digit = (start + b) // replicates % _LATTICE, 0.0, 0.5
        while index:
            radical, index, digit = radical + digit * (index & 1), index >> 1, digit / 2
        for r in range(replicates):
            radicals[b + r] = radical
    lap = start // (replicates * _LATTICE)  # a run that outgrows the lattice shifts it again
    dimension = 0
    for i in range(-1, len(patch.members)):
        if i >= 0 and not patch.facts[patch.members[i]].hidden:
            continue
        uniforms = choices if i < 0 else particles.uniforms[patch.members[i]]
        if dimension >= len(_GENERATOR):
            for b in range(count):
                uniforms[b] = uniform(stream, (dimension << 40) + start + b)
        else:
            for r in range(replicates):
                shift = uniform(stream, (dimension << 40) + lap * replicates + r)
                for b in range(r, count, replicates):
                    point = radicals[b] * _GENERATOR[dimension] + shift
                    uniforms[b] = point - math.floor(point)
        dimension += 1
    for b in each(count):
        particles.components[b] = 0
    for k in range(mixture.size[0] - 1):
        for b in each(count):
            choices[b] -= mixture.shares[k]
            particles.components[b] += choices[b] >= 0
