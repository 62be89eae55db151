//! Tables of one point's multiples. The entry j of window i is (2 j + 1) 2^(w i) times the point, so
//! a product takes one addition for each window, and no doubling.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::digits::{Digit, Digits};
use crate::field::{Field, Invert, MOST_ITEMS, SCANNED, apart, inverse, invert_all};
use crate::group::{Affine, Group};
use crate::integer::Point;
use crate::wiped::Wiped;

/// The bits in a window of a table that secret digits read.
pub(crate) const SECRET_WIDTH: usize = SCANNED.ilog2() as usize + 1;

static MADE: AtomicU64 = AtomicU64::new(0);

/// How many tables this process has made. A time in which that changed says little of an item's cost.
pub fn tables_made() -> u64 {
    MADE.load(Ordering::Relaxed)
}

/// A table for secret digits. Each word of a window's entries is a column that is read whole.
pub(crate) struct SecretTable(Vec<[u64; SCANNED]>);

/// A table for public digits. Only the arithmetic that made it can read it.
pub struct PublicTable(Vec<u64>);

impl SecretTable {
    pub fn new<G: Group>(point: &Point, windows: usize) -> Self {
        let words = G::COORDINATES * G::F::WORDS;
        let mut columns = vec![[0; SCANNED]; windows * words];
        entries::<G>(point, SECRET_WIDTH, windows, &mut |window, entry, word, value| {
            columns[window * words + word][entry] = value;
        });
        Self(columns)
    }

    #[inline(always)]
    pub fn entry<G: Group>(&self, window: usize, digit: &Digit) -> G::Addend {
        let mut addend = G::blank();
        for (at, coordinate) in addend.as_mut().iter_mut().enumerate() {
            let columns = &self.0[(window * G::COORDINATES + at) * G::F::WORDS..][..G::F::WORDS];
            *coordinate = G::F::scan(columns, &digit.indices);
        }
        G::negated_if(&addend, digit.negative)
    }
}

impl PublicTable {
    pub(crate) fn new<G: Group>(point: &Point, width: usize, windows: usize) -> Self {
        let words = G::COORDINATES * G::F::WORDS;
        let mut table = vec![0; (windows << (width - 1)) * words + MOST_ITEMS];
        entries::<G>(point, width, windows, &mut |window, entry, word, value| {
            table[((window << (width - 1)) + entry) * words + word] = value;
        });
        Self(table)
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }

    /// Each item's point itself.
    #[inline(always)]
    pub(crate) fn point<'a, G: Group>(table: impl Fn(usize) -> &'a Self) -> G::Addend {
        gather::<G>(
            #[inline(always)]
            |item| &table(item).0,
        )
    }

    /// Gives `take` the entries that add up to a multiple of each item's point.
    pub(crate) fn entries_vartime<'a, G: Group, const WIDTH: usize>(
        table: impl Fn(usize) -> &'a Self,
        digits: &Digits<WIDTH>,
        mut take: impl FnMut(G::Addend),
    ) {
        let words = G::COORDINATES * G::F::WORDS;
        apart!(G::F, {
            // The tables are too large for the nearest caches, so rows are fetched a window ahead.
            let rows = |window: usize| {
                let (digit, mut rows) = (digits.at(window), [&[][..]; MOST_ITEMS]);
                for (item, row) in rows[..G::F::ITEMS].iter_mut().enumerate() {
                    let entry = (window << (WIDTH - 1)) + digit.indices[item] as usize;
                    *row = &table(item).0[entry * words..][..words + MOST_ITEMS];
                    prefetch(&row[..words]);
                }
                (rows, digit.negative)
            };
            // One item's rows can all be on their way at once.
            if G::F::ITEMS == 1 {
                (1..digits.windows).for_each(|window| _ = rows(window));
            }
            let mut next = rows(0);
            for window in 0..digits.windows {
                let (rows, negative) =
                    std::mem::replace(&mut next, rows((window + 1).min(digits.windows - 1)));
                let addend = G::negated_if(
                    &gather::<G>(
                        #[inline(always)]
                        |item| rows[item],
                    ),
                    negative,
                );
                take(addend);
            }
        })
    }
}

#[inline(always)]
fn gather<'a, G: Group>(row: impl Fn(usize) -> &'a [u64]) -> G::Addend {
    let mut addend = G::blank();
    for (at, coordinate) in addend.as_mut().iter_mut().enumerate() {
        *coordinate = G::F::gather_vartime(
            #[inline(always)]
            |item| &row(item)[at * G::F::WORDS..],
        );
    }
    addend
}

#[inline(always)]
#[allow(unsafe_code)]
fn prefetch(words: &[u64]) {
    for _word in words.iter().step_by(8).chain(words.last()) {
        // SAFETY: every x86-64 has it, and it reads nothing that the program can see.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(_word).cast());
        }
    }
}

/// The affine forms of points, which share one inversion.
pub(crate) fn normalize<G: Group>(points: &[G], invert: Invert<G::F>) -> Wiped<Affine<G::F>> {
    let mut inverses = Wiped::of(points.iter().map(G::z));
    invert_all(&mut inverses, invert);
    apart!(G::F, {
        let mut affine = Wiped::with_capacity(points.len());
        for (point, inverse) in points.iter().zip(&*inverses) {
            affine.push(point.to_affine(inverse));
        }
        affine
    })
}

/// The first `count` odd multiples of each point, one point's after another's.
pub(crate) fn odd_multiples<G: Group>(points: &[Affine<G::F>], count: usize) -> Wiped<G::Addend> {
    let mut multiples = Wiped::with_capacity(points.len() * count);
    for point in points {
        G::odd_multiples(point, count, |multiple| multiples.push(multiple));
    }
    let affine = normalize(&multiples, inverse);
    apart!(G::F, {
        let mut addends = Wiped::with_capacity(affine.len());
        for point in &*affine {
            addends.push(G::addend(point));
        }
        addends
    })
}

/// Gives `put` every word of a table, with its window, its entry and its place there. The items
/// of a value are neighbouring windows.
fn entries<G: Group>(
    point: &Point,
    width: usize,
    windows: usize,
    put: &mut dyn FnMut(usize, usize, usize, u64),
) {
    let (items, mut bases) = (G::F::ITEMS, Vec::new());
    let point = [G::F::constant(&point.x), G::F::constant(&point.y)];
    apart!(G::F, {
        let mut power = G::from_affine(&point);
        for window in 0..windows {
            if window % items == 0 {
                bases.push(power);
            }
            bases[window / items] = bases[window / items].or_if(1 << (window % items), &power);
            power.double(width);
        }
    });
    for (at, base) in normalize(&bases, inverse).iter().enumerate() {
        for (entry, addend) in odd_multiples::<G>(&[*base], 1 << (width - 1)).iter().enumerate() {
            for window in at * items..windows.min((at + 1) * items) {
                for (place, coordinate) in addend.as_ref().iter().enumerate() {
                    for word in 0..G::F::WORDS {
                        let value = coordinate.word(window % items, word);
                        put(window, entry, place * G::F::WORDS + word, value);
                    }
                }
            }
        }
    }
    MADE.fetch_add(1, Ordering::Relaxed);
}
