#include "entry/lattice.cuh"

LATTICE_STEP(lattice_compare, 4, compare)
