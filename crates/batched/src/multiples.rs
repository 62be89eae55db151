//! Scalar multiplication, in any group.
//!
//! A sum of odd digits meets its next addend, or that one's negative, only if their difference or
//! their sum is a multiple of the order n. Neither is zero, and before the last digit both are less
//! than n. So only the last addition of a product must cover all cases.
//!
//! The same holds for two neighbouring runs of digits that are not the whole product: their sum and
//! their difference are a power of two times an odd number below n.

use std::marker::PhantomData;
use std::sync::OnceLock;

use crate::arithmetic::{Arithmetic, Bases};
use crate::digits::{Digit, Digits, windows};
use crate::field::{Field, Invert, Mask, Prime, Words, apart, inverse};
use crate::group::{Affine, Group};
use crate::integer::{Integer, Point};
use crate::order::{Order, Scalars};
use crate::tables::{PublicTable, SECRET_WIDTH, SecretTable, normalize, odd_multiples};
use crate::wiped::Wiped;

/// The bits in a window: of a point without a table, of a point's table, and of the generator's.
const POINT_WIDTH: usize = 4;
const TABLE_WIDTH: usize = 8;
const GENERATOR_WIDTH: usize = 10;

/// The most items whose table entries are gathered and then added up in pairs. The entries stay in
/// a core's own cache.
const GATHERED: usize = 128;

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

    /// As `of_generator` for each scalar, where the group [shortens](Group::shortens) their lists.
    fn of_generator_in_pairs(table: &SecretTable, scalars: &[Integer], sums: &mut Wiped<G>) {
        let (windows, values) = (windows(&Q::VALUE, SECRET_WIDTH), scalars.chunks(G::F::ITEMS));
        let mut addends = Wiped::with_capacity(values.len() * windows);
        for scalars in values.clone() {
            let digits = Digits::<SECRET_WIDTH>::new::<G::F>(scalars, &Q::VALUE, true);
            (0..windows)
                .for_each(|window| addends.push(table.entry::<G>(window, &digits.at(window))));
        }
        let len = G::shorten(&mut addends, windows, inverse);
        for list in addends.chunks(len).take(values.len()) {
            let mut sum = G::from_addend(&list[0]);
            list[1..len - 1].iter().for_each(|addend| sum.add(addend));
            sum.add_any(&list[len - 1]);
            sums.push(sum);
        }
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

    /// Adds a multiple of each item's point to its sum, or makes that the sum if there is none.
    fn add_tables_vartime<'a, const WIDTH: usize>(
        sums: &mut [Option<G>],
        (scalars, has_order_q): (&[Integer], bool),
        table: impl Fn(usize) -> &'a PublicTable + Copy,
    ) {
        let (windows, items, mut addends) = (windows(&Q::VALUE, WIDTH), G::F::ITEMS, Vec::new());
        let of_value = |value: usize| {
            let digits =
                Digits::<WIDTH>::new::<G::F>(&scalars[value * items..], &Q::VALUE, has_order_q);
            (digits, move |item: usize| table((value * items + item).min(scalars.len() - 1)))
        };
        for (sums, first) in sums.chunks_mut(GATHERED).zip((0..).step_by(GATHERED)) {
            let values = (first..first + sums.len()).map(of_value);
            if !(has_order_q && G::shortens(sums.len(), windows)) {
                for (sum, (digits, table)) in sums.iter_mut().zip(values) {
                    PublicTable::entries_vartime::<G, WIDTH>(
                        table,
                        &digits,
                        #[inline(always)]
                        |addend| Self::add_to(sum, &addend),
                    );
                    if let Some(sum) = sum.as_mut().filter(|_| !has_order_q) {
                        *sum = apart!(
                            G::F,
                            Self::lowered(*sum, digits.raised, &PublicTable::point::<G>(table))
                        );
                    }
                }
                continue;
            }
            addends.clear();
            for (digits, table) in values {
                PublicTable::entries_vartime::<G, WIDTH>(table, &digits, |it| addends.push(it));
            }
            let len = G::shorten(&mut addends, windows, G::F::inverse_vartime);
            for (sum, list) in sums.iter_mut().zip(addends.chunks(len)) {
                list.iter().for_each(|addend| Self::add_to(sum, addend));
            }
        }
    }

    #[inline(always)]
    fn add_to(sum: &mut Option<G>, addend: &G::Addend) {
        match sum {
            Some(sum) => sum.add(addend),
            None => *sum = Some(G::from_addend(addend)),
        }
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
        let mut sums = Wiped::with_capacity(scalars.len().div_ceil(G::F::ITEMS));
        for scalars in scalars.chunks(GATHERED * G::F::ITEMS) {
            let values = scalars.chunks(G::F::ITEMS);
            match G::shortens(values.len(), windows(&Q::VALUE, SECRET_WIDTH)) {
                true => Self::of_generator_in_pairs(table, scalars, &mut sums),
                false => values.for_each(|scalars| sums.push(Self::of_generator(table, scalars))),
            }
        }
        store(&sums, scalars.len(), inverse)
    }

    fn multiply(&self, scalars: &[Integer], points: &[Point]) -> Wiped<Point> {
        store(&Self::of_points(scalars, points), scalars.len(), inverse)
    }

    fn combine_vartime(&self, [first, second]: [&[Integer]; 2], points: Bases<'_>) -> Wiped<Point> {
        let windows = windows(&Q::VALUE, GENERATOR_WIDTH);
        let make = || PublicTable::new::<G>(&G::GENERATOR, GENERATOR_WIDTH, windows);
        let generator = self.for_the_public.get_or_init(make);
        let mut sums = match points {
            Bases::Points(points) => {
                Self::of_points(second, points).iter().copied().map(Some).collect()
            }
            Bases::Tables(tables) => {
                let mut sums = vec![None; second.len().div_ceil(G::F::ITEMS)];
                Self::add_tables_vartime::<TABLE_WIDTH>(&mut sums, (second, G::IS_PRIME), |item| {
                    tables[item]
                });
                sums
            }
        };
        Self::add_tables_vartime::<GENERATOR_WIDTH>(&mut sums, (first, true), |_| generator);
        store(&Vec::from_iter(sums.into_iter().flatten()), first.len(), G::F::inverse_vartime)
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
fn store<G: Group>(sums: &[G], len: usize, invert: Invert<G::F>) -> Wiped<Point> {
    let mut points = Wiped::with_capacity(len);
    for [x, y] in &*normalize(sums, invert) {
        let (x, y) = (x.integers(), y.integers());
        for item in 0..G::F::ITEMS.min(len - points.len()) {
            points.push(Point { x: x[item], y: y[item] });
        }
    }
    G::F::wipe_registers();
    points
}
