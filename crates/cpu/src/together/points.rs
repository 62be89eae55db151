//! Public points as items bring them, and their check.

use warpseal_batched::{Arithmetic, Integer, Point};

/// A point's coordinates, which are below the prime. It may be off the curve.
#[derive(Clone, Copy)]
pub(crate) enum Encoded {
    Whole(Point),
    /// One coordinate, and the parity of the other.
    Compressed(Integer, u8),
}

impl Encoded {
    /// Reads SEC 1's forms, with coordinates of `width` bytes.
    pub fn from_sec1(curve: &dyn Arithmetic, width: usize, bytes: &[u8]) -> Option<Self> {
        let coordinate =
            |bytes| Some(Integer::from_be(bytes)).filter(|it| it.is_below(curve.prime()).into());
        let (&tag, rest) = bytes.split_first()?;
        let (x, y) = rest.split_at_checked(width)?;
        match tag {
            2 | 3 if y.is_empty() => Some(Self::Compressed(coordinate(x)?, tag & 1)),
            4 if y.len() == width => {
                Some(Self::Whole(Point { x: coordinate(x)?, y: coordinate(y)? }))
            }
            _ => None,
        }
    }

    /// Reads a canonical encoding of a point on Edwards25519.
    pub fn from_edwards(bytes: &[u8; 32]) -> Self {
        let (y, parity) = Self::split_edwards(bytes);
        Self::Compressed(y, parity)
    }

    /// The y of 32 such bytes and the parity of x, in constant time.
    pub fn split_edwards(bytes: &[u8]) -> (Integer, u8) {
        let y: [u8; 32] = std::array::from_fn(|at| bytes[at] & if at < 31 { 0xff } else { 0x7f });
        (Integer::from_le(&y), bytes[31] >> 7)
    }

    /// The parity of a Weierstrass point's y.
    pub fn parity(&self) -> u8 {
        match self {
            Self::Whole(point) => point.y.parity(),
            Self::Compressed(_, parity) => *parity,
        }
    }

    /// The points, each if it is on the curve.
    pub fn decode_all(curve: &dyn Arithmetic, all: &[Self]) -> Vec<Option<Point>> {
        let (mut whole, mut compressed) = (Vec::new(), Vec::new());
        for encoded in all {
            match *encoded {
                Self::Whole(point) => whole.push(point),
                Self::Compressed(coordinate, parity) => compressed.push((coordinate, parity)),
            }
        }
        let (on_curve, found) = (curve.contains_vartime(&whole), curve.decompress(&compressed));
        let (mut on_curve, mut found) = (on_curve.into_iter(), found.iter().copied());
        let decode = |encoded: &Self| match encoded {
            Self::Whole(point) => on_curve.next()?.then_some(*point),
            Self::Compressed(..) => found.next().filter(|point| (!point.is_infinity()).into()),
        };
        all.iter().map(decode).collect()
    }
}
