#include "curve/p224.cuh"
#include "testing/probes.cuh"

PROBE_KERNELS(p224_probe, warpseal::P224)
