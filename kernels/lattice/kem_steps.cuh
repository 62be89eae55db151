// ML-KEM's operations (FIPS 203, algorithms 13 to 18), which share their steps:
//
//   a public key:   split_seed, the matrix, draw_noise, finish_key
//   encapsulating:  encapsulate, draw_noise, encrypt
//   decapsulating:  decrypt, derive, draw_noise, encrypt, select
#pragma once

#include "lattice/kem.cuh"

namespace warpseal::lattice {

template <class P>
struct KemSteps {
  static constexpr u32 K = P::ROWS, NOISES = 2 * K + 1;

  struct alignas(16) State {
    u32 message[8];
    u64 noise_seed[4];
    // The outputs of the PRF, as long as the longer kind. A key needs all but the last.
    u32 noise[NOISES][16 * P::ETA_1];
    // Only decapsulating has these: the secret if the ciphertext is honest, and the honest one.
    u64 candidate[4];
    u32 ciphertext[P::CIPHERTEXT_BYTES / 4];
  };

  // A thread for each item. The second half of the seed is not needed.
  static KERNEL_BODY void split_seed(const Launch& launch) {
    const u32 unit = thread_index();
    if (unit >= launch.items) return;
    const u32 item = launch.item_of(unit);
    const auto state =
        Sha3x512::of(Sha3x512::tail(K, 1), load_lanes<4>(launch.private_key<32>(item)));
    publish_rho<P>(launch.record(item), state);
    store_lanes(launch.state<State>(unit).noise_seed, part_of<4, 4>(state));
  }

  // A thread for each of an item's first COUNT polynomials.
  template <u32 COUNT>
  static KERNEL_BODY void draw_noise(const Launch& launch) {
    const u32 unit = thread_index() / COUNT, index = thread_index() % COUNT;
    if (unit >= launch.items) return;
    State& own = launch.state<State>(unit);
    auto state = Shake256::padded(Shake256::tail(index, 1), load_lanes<4>(own.noise_seed));
    Shake256::squeeze<16 * P::ETA_1>(state, own.noise[index]);
  }

  // t = A s + e, a warp for each item.
  static KERNEL_BODY void finish_key(const Launch& launch) {
    const u32 unit = warp::index();
    if (unit >= launch.items) return;
    const u32 item = launch.item_of(unit);
    const State& own = launch.state<State>(unit);
    const auto& matrix = Expansion<P>::of(launch, item).matrix;
    const Exchange exchange;
    warp::prefetch(own.noise);
    warp::prefetch(matrix);

    const auto s = secret_vector(exchange, own);
    ROLLED
    for (u32 i = 0; i < K; i++) {
      const Spectrum e = KemRing::forward(exchange, centered_binomial<P::ETA_1>(own.noise[K + i]));
      Spectrum t = s.times([&](u32 j) { return load_spectrum(matrix[i][j]); }, e);
      UNROLLED
      for (int n = 0; n < 8; n++) t[n] = KemRing::canonical(t[n]);
      pack<12>(exchange, launch.record(item) + 96 * i, t);
    }
    if (lane_in_warp() == 0) launch.conclude(item, Outcome::DONE);
  }

  // A thread for each item.
  static KERNEL_BODY void encapsulate(const Launch& launch) {
    const u32 unit = thread_index();
    if (unit >= launch.items) return;
    const u32 item = launch.item_of(unit);
    State& own = launch.state<State>(unit);
    const auto hash = key_hash(launch, item), message = launch.randomness(item, hash);
    store_lanes(own.message, message);
    store_lanes(launch.secrets + 32 * size_t{item}, derive_from(message, hash, own));
  }

  // K-PKE.Encrypt and the check of the key's modulus, a warp for each item. The ciphertext goes to
  // the record, or if it is only to be compared, to the state.
  template <bool IS_COMPARED>
  static KERNEL_BODY void encrypt(const Launch& launch) {
    const u32 unit = warp::index(), lane = lane_in_warp();
    if (unit >= launch.items) return;
    const u32 item = launch.item_of(unit), key = launch.key_of(item);
    State& own = launch.state<State>(unit);
    const auto& matrix = Expansion<P>::of(launch, key).matrix;
    u32* ciphertext = IS_COMPARED ? own.ciphertext : launch.record(item);
    const Exchange exchange;
    warp::prefetch(own.noise);
    warp::prefetch(matrix);
    warp::prefetch<P::RHO_AT>(launch.public_key(key));

    const auto y = secret_vector(exchange, own);
    ROLLED
    for (u32 i = 0; i < K; i++) {
      const auto column = [&](u32 j) { return load_spectrum(matrix[j][i]); };
      Polynomial u = KemRing::inverse(exchange, y.times(column));
      const Polynomial e1 = centered_binomial<P::ETA_2>(own.noise[K + i]);
      UNROLLED
      for (int n = 0; n < 8; n++) u[n] = compress<P::U_BITS>(u[n] + e1[n]);
      pack<P::U_BITS>(exchange, ciphertext + 8 * P::U_BITS * i, u);
    }

    i32 margins = 0;
    const auto t = [&](u32 j) {
      const Spectrum part = unpack_spectrum(launch.public_key(key) + 96 * j);
      UNROLLED
      for (int n = 0; n < 8; n++) margins |= KemRing::Q - 1 - part[n];
      return part;
    };
    Polynomial v = KemRing::inverse(exchange, y.times(t));
    const Polynomial e2 = centered_binomial<P::ETA_2>(own.noise[2 * K]);
    const Polynomial message = decompress<1>(own.message);
    UNROLLED
    for (int n = 0; n < 8; n++) v[n] = compress<P::V_BITS>(v[n] + e2[n] + message[n]);
    pack<P::V_BITS>(exchange, ciphertext + P::V_AT / 4, v);

    const bool is_valid = warp::votes(u32(margins) >> 31) == 0;
    if (lane == 0) launch.conclude(item, is_valid ? Outcome::DONE : Outcome::INVALID_PUBLIC_KEY);
  }

  // K-PKE.Decrypt, a warp for each item.
  static KERNEL_BODY void decrypt(const Launch& launch) {
    const u32 unit = warp::index();
    if (unit >= launch.items) return;
    const u32 item = launch.item_of(unit);
    const u32* ciphertext = launch.operand<P::CIPHERTEXT_BYTES>(item);
    const u32* s = launch.private_key<P::PRIVATE_KEY_BYTES>(launch.key_of(item));
    const Exchange exchange;

    Multiplicand<K> u;
    UNROLLED
    for (u32 j = 0; j < K; j++)
      u.set(j, exchange, decompress<P::U_BITS>(ciphertext + 8 * P::U_BITS * j));
    const auto part = [&](u32 j) { return unpack_spectrum(s + 96 * j); };
    const Polynomial product = KemRing::inverse(exchange, u.times(part));
    const Polynomial v = decompress<P::V_BITS>(ciphertext + P::V_AT / 4);
    Limbs<8> message;
    UNROLLED
    for (int n = 0; n < 8; n++) message[n] = warp::votes(compress<1>(v[n] - product[n]) & 1);
    if (lane_in_warp() == 0) store(launch.state<State>(unit).message, message);
  }

  // A thread for each item.
  static KERNEL_BODY void derive(const Launch& launch) {
    const u32 unit = thread_index();
    if (unit >= launch.items) return;
    State& own = launch.state<State>(unit);
    const auto hash = key_hash(launch, launch.item_of(unit));
    store_lanes(own.candidate, derive_from(load_lanes<4>(own.message), hash, own));
  }

  // The implicit rejection, a thread for each item. Whether the ciphertext is honest stays secret:
  // both values are always computed, and a mask picks one.
  static KERNEL_BODY void select(const Launch& launch) {
    const u32 unit = thread_index();
    if (unit >= launch.items) return;
    const u32 item = launch.item_of(unit);
    const State& own = launch.state<State>(unit);
    const auto* given = reinterpret_cast<const u64*>(launch.operand<P::CIPHERTEXT_BYTES>(item));
    const auto* honest = reinterpret_cast<const u64*>(own.ciphertext);
    const u32* key = launch.private_key<P::PRIVATE_KEY_BYTES>(launch.key_of(item));

    u64 difference = 0;
    const auto lane_at = [&](u32 i) {
      if (i < 4) return reinterpret_cast<const u64*>(key + P::Z_AT / 4)[i];
      difference |= given[i - 4] ^ honest[i - 4];
      return given[i - 4];
    };
    const auto rejection =
        Shake256::of_long(4 + P::CIPHERTEXT_BYTES / 8, lane_at, Shake256::tail());
    const Mask is_honest = Mask::if_zero(u32(difference) | u32(difference >> 32));
    auto secret = load<8>(reinterpret_cast<const u32*>(own.candidate));
    UNROLLED
    for (int i = 0; i < 8; i++) secret[i] = is_honest.select(secret[i], word_of(rejection, i));
    store(reinterpret_cast<u32*>(launch.secrets) + 8 * size_t{item}, secret);
  }

 private:
  static DEVICE Lanes<4> key_hash(const Launch& launch, u32 item) {
    return load_lanes<4>(Expansion<P>::of(launch, launch.key_of(item)).hash);
  }

  // (K, r) = G(m, H(ek)). It keeps r, and returns K.
  static KERNEL_BODY Lanes<4> derive_from(const Lanes<4>& message, const Lanes<4>& hash,
                                          State& own) {
    const auto state = Sha3x512::of(Sha3x512::tail(), message, hash);
    store_lanes(own.noise_seed, part_of<4, 4>(state));
    return part_of<4>(state);
  }

  // The s of a new key, or the y of a ciphertext.
  static KERNEL_BODY Multiplicand<K> secret_vector(const Exchange& exchange, const State& own) {
    Multiplicand<K> vector;
    UNROLLED
    for (u32 j = 0; j < K; j++) vector.set(j, exchange, centered_binomial<P::ETA_1>(own.noise[j]));
    return vector;
  }
};

}  // namespace warpseal::lattice
