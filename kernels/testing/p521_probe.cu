#include "curve/p521.cuh"
#include "testing/probes.cuh"

PROBE_KERNELS(p521_probe, warpseal::P521)
