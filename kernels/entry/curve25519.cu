#include "entry/curve25519.cuh"

#include "curve25519/tables.cuh"
#include "scheme/x25519.cuh"

HEAVY_25519_KERNELS(curve25519, warpseal::Integer25519, 3)
STEP(curve25519_normalize, edwards::normalize)
STEP(curve25519_encode_points, edwards::encode_points)
STEP(curve25519_table_bases, edwards::table_bases)
STEP(curve25519_table_entries, edwards::table_entries)
STEP(curve25519_table_check, edwards::table_check)
STEP(curve25519_check_secret_table, edwards::check_secret_table)

STEP(curve25519_x25519_load_peers, x25519::load_peers)
STEP(curve25519_x25519_load_private_keys, x25519::load_private_keys)
STEP(curve25519_x25519_from_edwards, x25519::from_edwards)
STEP(curve25519_x25519_write_results, x25519::write_results)
STEP(curve25519_x25519_check_secrets, x25519::check_secrets)
TABLE_STEP(curve25519_x25519_check_public_keys, warpseal::Edwards25519, x25519::check_public_keys)
