// What both standards derive from a public key alone: its hash, and the matrix A of its seed rho.
#pragma once

#include "lattice/packing.cuh"

namespace warpseal::lattice {

// P has the matrix's ROWS, COLUMNS and type of Entry, the public key's layout, and its KeyHash.
template <class P>
struct alignas(16) Expansion {
  u64 hash[8];
  typename P::Entry matrix[P::ROWS][P::COLUMNS][256];

  static DEVICE Expansion& of(const Launch& launch, u32 key) {
    return *reinterpret_cast<Expansion*>(launch.expansions[key]);
  }
};

// Keeps the candidates that are below Q, and writes the first 256 in units of 16 bytes.
template <class P>
class Sieve {
 public:
  DEVICE explicit Sieve(typename P::Entry* entries) : to_(reinterpret_cast<u32*>(entries)) {}

  DEVICE bool is_full() const { return missing_ == 0; }

  // Up to 56 may be offered between two flushes.
  DEVICE void offer_vartime(u32 candidate) {
    kept_[count_] = candidate;
    count_ += opaque(candidate - P::Ring::Q) >> 31;
  }

  DEVICE void flush_vartime() {
    u32 taken = 0;
    ROLLED
    for (; taken + EACH <= count_ && missing_ > 0; taken += EACH, missing_ -= EACH, to_ += 4) {
      Limbs<4> quad;
      UNROLLED
      for (u32 i = 0; i < 4; i++) {
        quad[i] =
            EACH == 4 ? kept_[taken + i] : kept_[taken + 2 * i] | kept_[taken + 2 * i + 1] << 16;
      }
      store(to_, quad);
    }
    count_ = is_full() ? 0 : count_ - taken;
    UNROLLED
    for (u32 i = 0; i + 1 < EACH; i++) {
      if (i < count_) kept_[i] = kept_[taken + i];
    }
  }

 private:
  static constexpr u32 EACH = 16 / sizeof(typename P::Entry);

  Column<56 + EACH> kept_;
  u32* to_;
  u32 count_ = 0, missing_ = 256;
};

// RejNTTPoly of FIPS 204, which takes 23 bits of each 24, or SampleNTT of FIPS 203, which takes 12.
template <class P>
KERNEL_BODY void sample_entry_vartime(const Lanes<4>& rho, u32 row, u32 column,
                                      typename P::Entry* entry) {
  constexpr int STEP = P::Ring::Q < 1 << 12 ? 12 : 24, BITS = STEP == 12 ? 12 : 23;
  auto state = Shake128::padded(Shake128::tail(column | row << 8, 2), rho);
  Sieve<P> sieve(entry);
  ROLLED
  while (!sieve.is_full()) {
    keccak::permute(state);
    UNROLLED
    for (int i = 0; i < 64 * Shake128::RATE / STEP; i++) {
      const int word = i * STEP / 32, shift = i * STEP % 32;
      const u32 high = shift + BITS > 32 ? word_of(state, word + 1) : 0;
      sieve.offer_vartime(funnel_right(word_of(state, word), high, shift) & ((1 << BITS) - 1));
      if (i % 56 == 55) sieve.flush_vartime();
    }
  }
}

// A thread for each key that is hashed, and from the next block on one for each entry of each fresh
// matrix. The hashes come first, since they take longest.
template <class P>
KERNEL_BODY void expand_vartime(const Launch& launch) {
  const u32 hashers = (launch.hashed_keys + BLOCK - 1) / BLOCK * BLOCK;
  const bool hashes = thread_index() < hashers;
  const u32 entry = (thread_index() - hashers) % (P::ROWS * P::COLUMNS);
  const u32 unit = hashes ? thread_index() : (thread_index() - hashers) / (P::ROWS * P::COLUMNS);
  if (unit >= launch.fresh_keys) return;
  const u32 key = launch.fresh[launch.reversed(unit, launch.fresh_keys)];
  const auto* lanes = reinterpret_cast<const u64*>(launch.public_key(key));
  auto& expansion = Expansion<P>::of(launch, key);
  if (hashes) {
    const auto lane_at = [&](u32 i) { return lanes[i]; };
    const auto hash = P::KeyHash::of_long(P::PUBLIC_KEY_BYTES / 8, lane_at, P::KeyHash::tail());
    store_lanes(expansion.hash, part_of<8>(hash));
  } else {
    const u32 row = entry / P::COLUMNS, column = entry % P::COLUMNS;
    const auto rho = load_lanes<4>(lanes + P::RHO_AT / 8);
    sample_entry_vartime<P>(rho, row, column, expansion.matrix[row][column]);
  }
}

// Writes the seed of the matrix into a new public key, which is about to be published.
template <class P>
DEVICE void publish_rho(u32* public_key, const keccak::State& state) {
  UNROLLED
  for (int i = 0; i < 8; i++) public_key[P::RHO_AT / 4 + i] = declassified(word_of(state, i));
}

}  // namespace warpseal::lattice
