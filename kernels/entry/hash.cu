// The kernels that serve every curve.
#include "entry/kernels.cuh"
#include "hash/sha3.cuh"
#include "hash/sm3.cuh"
#include "scheme/digests.cuh"

STEP(hash_sha224, message_digests<warpseal::Sha224>)
STEP(hash_sha256, message_digests<warpseal::Sha256>)
STEP(hash_sha384, message_digests<warpseal::Sha384>)
STEP(hash_sha512, message_digests<warpseal::Sha512>)
STEP(hash_sm3, message_digests<warpseal::Sm3>)
STEP(hash_sha3_224, message_digests<warpseal::Sha3<224>>)
STEP(hash_sha3_256, message_digests<warpseal::Sha3<256>>)
STEP(hash_sha3_384, message_digests<warpseal::Sha3<384>>)
STEP(hash_sha3_512, message_digests<warpseal::Sha3<512>>)
