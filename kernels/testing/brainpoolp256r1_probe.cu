#include "curve/brainpoolp256r1.cuh"
#include "testing/probes.cuh"

PROBE_KERNELS(brainpoolp256r1_probe, warpseal::BrainpoolP256r1)
