#include "curve/p256.cuh"
#include "testing/probes.cuh"

PROBE_KERNELS(p256_probe, warpseal::P256)
