#include "curve/p384.cuh"
#include "testing/probes.cuh"

PROBE_KERNELS(p384_probe, warpseal::P384)
