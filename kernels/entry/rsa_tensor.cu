// A kernel's number is the bits of a prime. crates/gpu/src/rsa/multiplier.rs has the same teams and
// windows. At 1024 bits a window is 3 bits, so that the card's tables of powers fit its cache.
#include "entry/rsa.cuh"
#include "rsa/by_key.cuh"

RSA_STEP(rsa_tensor_matrices_1024, 2, rsa::prepare_matrices<16, 32>)
RSA_STEP(rsa_tensor_matrices_1536, 2, rsa::prepare_matrices<12, 48>)
RSA_STEP(rsa_tensor_matrices_2048, 2, rsa::prepare_matrices<16, 64>)
RSA_STEP(rsa_tensor_exponentiate_1024, 3, rsa::exponentiate_by_key<32, 1, 3, 2>)
RSA_STEP(rsa_tensor_exponentiate_1536, 3, rsa::exponentiate_by_key<24, 2, 4, 2>)
RSA_STEP(rsa_tensor_exponentiate_2048, 2, rsa::exponentiate_by_key<32, 2, 4, 4>)
