#include "curve/secp256k1.cuh"
#include "testing/probes.cuh"

PROBE_KERNELS(secp256k1_probe, warpseal::Secp256k1)
