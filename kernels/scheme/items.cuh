// What the kernels of every family know of items: their statuses, and which thread takes which.
#pragma once

#include "limbs/memory.cuh"

namespace warpseal {

// The codes of `Status` in crates/core, and REDO, which asks the host to compute the item. An item
// is UNDECIDED between the kernels of a verification, and the host reads that as a failure.
enum Status : u8 {
  DONE = 0,
  INVALID_SIGNATURE = 1,
  INVALID_PUBLIC_KEY = 3,
  INVALID_PRIVATE_KEY = 4,
  INVALID_CIPHERTEXT = 7,
  UNDECIDED = 254,
  REDO = 255,
};

// The items of one thread, as a range that is its own iterator.
struct Share {
  u32 item, items;

  DEVICE Share begin() const { return *this; }
  DEVICE u32 end() const { return items; }
  DEVICE bool operator!=(u32 limit) const { return item < limit; }
  DEVICE void operator++() { item += thread_count(); }
  DEVICE u32 operator*() const { return item; }
};

}  // namespace warpseal
