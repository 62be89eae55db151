//! Scalar multiplication, in any group.
//!
//! A sum of odd digits meets its next addend, or that one's negative, only if their difference or
//! their sum is a multiple of the order n. Neither is zero, and before the last digit both are less
//! than n. So only the last addition of a product must cover all cases.

use std::marker::PhantomData;
use std::sync::OnceLock;

use crate::arithmetic::{Arithmetic, Bases};
use crate::digits::{Digit, Digits, windows};
use crate::field::{Field, Mask, Prime, Words, apart};
use crate::group::{Affine, Group};
use crate::integer::{Integer, Point};
use crate::order::{Order, Scalars};
use crate::tables::{PublicTable, SECRET_WIDTH, SecretTable, normalize, odd_multiples};
use crate::wiped::Wiped;

/// The bits in a window: of a point without a table, of a point's table, and of the generator's.
const POINT_WIDTH: usize = 4;
const TABLE_WIDTH: usize = 8;
const GENERATOR_WIDTH: usize = 10;

const POINT_ENTRIES: usize = 1 << (POINT_WIDTH - 1);

/// The group `G`, whose generator has the order `Q` of `N` words.
pub(crate) struct Multiples<G, Q, const N: usize> {
    for_secrets: OnceLock<SecretTable>,
    for_the_public: OnceLock<PublicTable>,
    scalars: Scalars<Words<Q, N>>,
    group: PhantomData<G>,
}

impl<G: Group, Q: Prime, const N: usize> Multiples<G, Q, N> {
    pub const fn new() -> Self {
        Self {
            for_secrets: OnceLock::new(),
            for_the_public: OnceLock::new(),
            scalars: Scalars(PhantomData),
            group: PhantomData,
        }
    }

    fn of_generator(table: &SecretTable, scalars: &[Integer]) -> G {
        apart!(G::F, {
            let digits = Digits::<SECRET_WIDTH>::new::<G::F>(scalars, &Q::VALUE, true);
            let mut sum = G::from_addend(&table.entry::<G>(0, &digits.at(0)));
            for window in 1..digits.windows {
                let addend = table.entry::<G>(window, &digits.at(window));
                if window + 1 < digits.windows { sum.add(&addend) } else { sum.add_any(&addend) }
            }
            sum
        })
    }

    fn of_points(scalars: &[Integer], points: &[Point]) -> Wiped<G> {
        assert_eq!(scalars.len(), points.len());
        let multiples = odd_multiples::<G>(&load::<G::F>(points), POINT_ENTRIES);
        let values = scalars.chunks(G::F::ITEMS).zip(multiples.chunks(POINT_ENTRIES));
        Wiped::of(values.map(|(scalars, multiples)| Self::of_point(scalars, multiples)))
    }

    fn of_point(scalars: &[Integer], multiples: &[G::Addend]) -> G {
        apart!(G::F, {
            let digits = Digits::<POINT_WIDTH>::new::<G::F>(scalars, &Q::VALUE, G::IS_PRIME);
            let mut sum = G::from_addend(&Self::pick(multiples, &digits.at(digits.windows - 1)));
            for window in (0..digits.windows - 1).rev() {
                let addend = Self::pick(multiples, &digits.at(window));
                sum.double(POINT_WIDTH);
                if window > 0 { sum.add(&addend) } else { sum.add_any(&addend) }
            }
            Self::lowered(sum, digits.raised, &multiples[0])
        })
    }

    /// Takes `point` from the sums of those items whose scalars were `raised`.
    #[inline(always)]
    fn lowered(sum: G, raised: Mask, point: &G::Addend) -> G {
        if G::IS_PRIME {
            return sum;
        }
        let mut less = sum;
        less.add_any(&G::negated_if(point, Mask::MAX));
        sum.or_if(raised, &less)
    }

    #[inline(always)]
    fn pick(multiples: &[G::Addend], digit: &Digit) -> G::Addend {
        let mut addend = multiples[0];
        for (entry, multiple) in multiples[..POINT_ENTRIES].iter().enumerate().skip(1) {
            let mut is_it = 0;
            for (item, index) in digit.indices[..G::F::ITEMS].iter().enumerate() {
                is_it |= (((index ^ entry as u64).wrapping_sub(1) >> 63) as Mask) << item;
            }
            for (coordinate, other) in addend.as_mut().iter_mut().zip(multiple.as_ref()) {
                *coordinate = coordinate.or_if(is_it, other);
            }
        }
        G::negated_if(&addend, digit.negative)
    }

    fn of_tables_vartime(scalars: &[Integer], tables: &[&PublicTable]) -> Option<G> {
        let table = |item: usize| tables[item.min(tables.len() - 1)];
        let digits = Digits::<TABLE_WIDTH>::new::<G::F>(scalars, &Q::VALUE, G::IS_PRIME);
        let sum = PublicTable::add_vartime(None, table, &digits)?;
        Some(apart!(G::F, Self::lowered(sum, digits.raised, &PublicTable::point::<G>(table))))
    }
}

impl<G: Group, Q: Prime, const N: usize> Arithmetic for Multiples<G, Q, N> {
    fn order(&self) -> &dyn Order {
        &self.scalars
    }

    fn prime(&self) -> &Integer {
        &<G::F as Field>::Prime::VALUE
    }

    fn stride(&self) -> usize {
        G::F::ITEMS
    }

    fn contains_vartime(&self, points: &[Point]) -> Vec<bool> {
        let masks: Vec<_> = load(points).iter().map(G::contains).collect();
        (0..points.len()).map(|at| masks[at / G::F::ITEMS] >> (at % G::F::ITEMS) & 1 == 1).collect()
    }

    fn decompress(&self, points: &[(Integer, u8)]) -> Wiped<Point> {
        let mut found = Wiped::with_capacity(points.len());
        for points in points.chunks(G::F::ITEMS) {
            let whole = G::complete(&G::F::load(|item| points[item.min(points.len() - 1)].0));
            let (valid, integers) = (G::contains(&whole), whole.map(|it| it.integers()));
            for (item, (_, parity)) in points.iter().enumerate() {
                let mut point = [integers[0][item], integers[1][item]];
                let other = &mut point[G::COMPLETED];
                *other = other.or_if(other.parity() ^ parity, &self.prime().minus(other));
                // Zero has no odd negative.
                let is_point = valid >> item & other.is_below(self.prime()).unwrap_u8();
                let [x, y] = point.map(|it| Integer::ZERO.or_if(is_point, &it));
                found.push(Point { x, y });
            }
        }
        found
    }

    fn multiply_base(&self, scalars: &[Integer]) -> Wiped<Point> {
        let make = || SecretTable::new::<G>(&G::GENERATOR, windows(&Q::VALUE, SECRET_WIDTH));
        let table = self.for_secrets.get_or_init(make);
        let sums = scalars.chunks(G::F::ITEMS).map(|scalars| Self::of_generator(table, scalars));
        store(&Wiped::of(sums), scalars.len())
    }

    fn multiply(&self, scalars: &[Integer], points: &[Point]) -> Wiped<Point> {
        store(&Self::of_points(scalars, points), scalars.len())
    }

    fn combine_vartime(&self, [first, second]: [&[Integer]; 2], points: Bases<'_>) -> Wiped<Point> {
        let windows = windows(&Q::VALUE, GENERATOR_WIDTH);
        let make = || PublicTable::new::<G>(&G::GENERATOR, GENERATOR_WIDTH, windows);
        let (generator, items) = (self.for_the_public.get_or_init(make), G::F::ITEMS);
        let add = |(sum, scalars): (Option<G>, &[Integer])| {
            let digits = Digits::<GENERATOR_WIDTH>::new::<G::F>(scalars, &Q::VALUE, true);
            PublicTable::add_vartime(sum, |_| generator, &digits)
        };
        let sums: Vec<_> = match points {
            Bases::Points(points) => {
                let sums = Self::of_points(second, points);
                sums.iter().copied().map(Some).zip(first.chunks(items)).filter_map(add).collect()
            }
            Bases::Tables(tables) => {
                let values = second.chunks(items).zip(tables.chunks(items));
                let sums = values.map(|(scalars, tables)| Self::of_tables_vartime(scalars, tables));
                sums.zip(first.chunks(items)).filter_map(add).collect()
            }
        };
        store(&sums, first.len())
    }

    fn table(&self, point: &Point) -> PublicTable {
        PublicTable::new::<G>(point, TABLE_WIDTH, windows(&Q::VALUE, TABLE_WIDTH))
    }
}

/// The last point is repeated to fill its value.
fn load<F: Field>(points: &[Point]) -> Wiped<Affine<F>> {
    Wiped::of(points.chunks(F::ITEMS).map(|points| {
        let point = |item: usize| &points[item.min(points.len() - 1)];
        [F::load(|item| point(item).x), F::load(|item| point(item).y)]
    }))
}

/// The points of the first `len` items.
fn store<G: Group>(sums: &[G], len: usize) -> Wiped<Point> {
    let mut points = Wiped::with_capacity(len);
    for [x, y] in &*normalize(sums) {
        let (x, y) = (x.integers(), y.integers());
        for item in 0..G::F::ITEMS.min(len - points.len()) {
            points.push(Point { x: x[item], y: y[item] });
        }
    }
    G::F::wipe_registers();
    points
}
