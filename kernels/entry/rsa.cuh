// Names a kernel of RSA, in blocks of 128 threads of which `blocks` fit a multiprocessor. None may
// spill registers, since nothing wipes local memory. `make lint` checks that.
#pragma once

#include "rsa/launch.cuh"

// clang-format off
#define RSA_STEP(name, blocks, ...) \
  KERNEL_OF(warpseal::rsa::Launch, name, 128, blocks) { warpseal::__VA_ARGS__(launch); }
// clang-format on
