#include "curve/sm2.cuh"
#include "testing/probes.cuh"

PROBE_KERNELS(sm2_probe, warpseal::Sm2)
