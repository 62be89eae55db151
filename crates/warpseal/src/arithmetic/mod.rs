//! Batch arithmetic on a curve and in its field, on vectors that can stay on a GPU between calls.
//!
//! ```
//! use warpseal::arithmetic::Group;
//! use warpseal::{Column, Config, Engine};
//!
//! let curve = Engine::new(Config::default())?.arithmetic(Group::P256)?;
//! let scalars = curve.scalars(&Column::from(vec![[1_u8; 32], [2; 32]]))?;
//! let secret = curve.scalars(&Column::secret(32, vec![7; 32])?)?;
//!
//! let points = curve.multiply_base(&scalars)?;
//! let blinded = curve.multiply(&secret, &points)?;
//! let (once, twice) = (blinded.read()?, curve.double(&blinded)?.read()?);
//! assert_eq!(twice.item(0), once.item(1));
//! # Ok::<(), warpseal::Error>(())
//! ```
//!
//! An item that is invalid gets a [`Status`](crate::Status), keeps it through every later
//! calculation, and never affects another item. Of two operands, one may have a single item, which
//! then serves for all. Calls block, and any number of threads may make them at once.

mod handle;
mod on_cpu;
mod on_gpu;
mod selftest;
mod spread;
mod vector;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use warpseal_core::arithmetic::Group;
use warpseal_core::arithmetic::{Calculation, Element};
use warpseal_core::weierstrass::hash_to_curve::Hashing;
use warpseal_core::{Column, Error};
use warpseal_cpu::ForkGuard;
#[doc(hidden)]
pub use warpseal_gpu::arithmetic::Method;

pub use self::handle::Arithmetic;
use self::handle::Context;
use self::handle::Place;
pub(crate) use self::spread::{Output, spread};
use self::vector::Vector;
pub use self::vector::{FieldElements, Points, Scalars};
use crate::config::Backend;
use crate::engine::Engine;
use crate::shared::Shared;

/// With [`Backend::Auto`], shorter vectors stay on the CPU, which multiplies about this many points
/// within the latency of one GPU launch.
const SHORTEST_ON_GPU: usize = 64;

impl Engine {
    /// A handle for batch arithmetic in a group.
    pub fn arithmetic(&self, group: Group) -> Result<Arithmetic, Error> {
        self.check_process()?;
        let context =
            Arc::new(Context { shared: self.shared.clone(), fork_guard: ForkGuard::new() });
        let gpus = self.shared.cards.iter().enumerate();
        let gpus = gpus.filter_map(|(index, card)| Some((index, &card.gpu()?.handles)));
        let gpu = gpus.min_by_key(|(_, handles)| handles.load(Ordering::Relaxed));
        let gpu = gpu.inspect(|(_, handles)| _ = handles.fetch_add(1, Ordering::Relaxed));
        let gpu = gpu.map_or(0, |(index, _)| index);
        Ok(Arithmetic { context, group, gpu, method: None, pinned: None, abandoned: None })
    }
}

impl Arithmetic {
    /// Its group.
    pub fn group(&self) -> Group {
        self.group
    }

    /// Loads SEC 1 points, compressed or not. Infinity is one zero byte, or as many as an
    /// uncompressed point has bytes. The time may depend on each point's form and validity.
    /// [`Group::Edwards25519`] has its own encodings, here and below.
    pub fn points(&self, points: &Column) -> Result<Points, Error> {
        self.load(Element::Point, points).map(Points)
    }

    /// Loads big-endian integers of the curve's width, from zero to below the order.
    pub fn scalars(&self, scalars: &Column) -> Result<Scalars, Error> {
        self.load(Element::Scalar, scalars).map(Scalars)
    }

    /// Loads big-endian integers of the curve's width, from zero to below the prime.
    pub fn field_elements(&self, elements: &Column) -> Result<FieldElements, Error> {
        self.load(Element::Field, elements).map(FieldElements)
    }

    /// Hashes each message to a point whose logarithm nobody knows, in a time that depends only on
    /// its length. It is RFC 9380's `P256_XMD:SHA-256_SSWU_RO_`, and other groups have none.
    /// `domain` is the tag that sets one protocol's points apart from another's.
    pub fn hash_to_curve(&self, domain: &[u8], messages: &Column) -> Result<Points, Error> {
        self.hash(&Hashing::new(self.group, domain, true)?, messages)
    }

    /// As [`hash_to_curve`](Self::hash_to_curve) with half the work, by `P256_XMD:SHA-256_SSWU_NU_`.
    /// Its points are not uniform, so use it only where a protocol names it.
    pub fn encode_to_curve(&self, domain: &[u8], messages: &Column) -> Result<Points, Error> {
        self.hash(&Hashing::new(self.group, domain, false)?, messages)
    }

    /// The products in the field.
    pub fn field_multiply(
        &self,
        a: &FieldElements,
        b: &FieldElements,
    ) -> Result<FieldElements, Error> {
        self.calculate(Calculation::FieldMultiply, &[&a.0, &b.0]).map(FieldElements)
    }

    /// The inverses in the field. Zero is [not invertible](crate::Status::NotInvertible).
    pub fn field_invert(&self, elements: &FieldElements) -> Result<FieldElements, Error> {
        self.calculate(Calculation::FieldInvert, &[&elements.0]).map(FieldElements)
    }

    /// The sums of any points: equal, opposite or infinite ones too.
    pub fn add(&self, p: &Points, q: &Points) -> Result<Points, Error> {
        self.calculate(Calculation::Add, &[&p.0, &q.0]).map(Points)
    }

    /// Twice each point.
    pub fn double(&self, points: &Points) -> Result<Points, Error> {
        self.add(points, points)
    }

    /// Each scalar times its point, in constant time.
    pub fn multiply(&self, scalars: &Scalars, points: &Points) -> Result<Points, Error> {
        self.calculate(Calculation::Multiply, &[&scalars.0, &points.0]).map(Points)
    }

    /// Each scalar times the generator, in constant time.
    pub fn multiply_base(&self, scalars: &Scalars) -> Result<Points, Error> {
        self.calculate(Calculation::MultiplyBase, &[&scalars.0]).map(Points)
    }

    /// As [`multiply_base`](Self::multiply_base) and faster, for public scalars only: its time and
    /// its memory accesses reveal them.
    pub fn multiply_base_vartime(&self, scalars: &Scalars) -> Result<Points, Error> {
        self.calculate(Calculation::MultiplyBaseVartime, &[&scalars.0]).map(Points)
    }

    /// Has a GPU multiply by this method, rather than by the faster.
    #[doc(hidden)]
    #[must_use]
    pub fn with_method(&self, method: Method) -> Self {
        Self { method: Some(method), ..self.clone() }
    }

    /// Returns a handle whose CPU work can be cancelled: once `abandoned` is set, items that have
    /// not started fail.
    #[doc(hidden)]
    #[must_use]
    pub fn until(&self, abandoned: Arc<AtomicBool>) -> Self {
        Self { abandoned: Some(abandoned), ..self.clone() }
    }

    pub(crate) fn shared(&self) -> Result<&Shared, Error> {
        self.context.shared()
    }

    /// Runs `work`, whose inputs must all be on the host. If a GPU fails or is out of memory,
    /// retries on the CPU, provided the backend allows that.
    pub(crate) fn or_on_cpu<T>(
        &self,
        work: impl Fn(&Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let may_move = self.pinned.is_none() && self.shared()?.config.backend == Backend::Auto;
        match work(self) {
            Err(Error::NoGpu(_) | Error::System(_)) if may_move => {
                work(&Self { pinned: Some(Place::Cpu), ..self.clone() })
            }
            outcome => outcome,
        }
    }

    fn load(&self, element: Element, column: &Column) -> Result<Vector, Error> {
        self.somewhere(column.len(), |place| self.load_at(place, element, column, None))
    }

    fn hash(&self, hashing: &Hashing<'_>, messages: &Column) -> Result<Points, Error> {
        let points = self.somewhere(messages.len(), |place| match place {
            Place::Cpu => on_cpu::hash(self, hashing, messages),
            Place::Gpu(gpu) => on_gpu::hash(self, gpu, hashing, messages),
        });
        points.map(Points)
    }

    fn calculate(&self, calculation: Calculation, operands: &[&Vector]) -> Result<Vector, Error> {
        let invalid = |why| Err(Error::InvalidBatch(why));
        for operand in operands {
            if !Arc::ptr_eq(&operand.context.shared, &self.context.shared) {
                return invalid("a vector belongs to another engine".into());
            }
            if operand.group != self.group {
                return invalid(format!(
                    "a vector of {} was given to {}",
                    operand.group, self.group
                ));
            }
        }
        let len = match (operands[0].len, operands[operands.len() - 1].len) {
            (1, len) | (len, 1) => len,
            (first, second) if first == second => first,
            (first, second) => {
                return invalid(format!("vectors of {first} and {second} items do not pair up"));
            }
        };
        self.somewhere(len, |place| {
            let operands = operands.iter().map(|operand| self.bring(operand, place));
            let operands = operands.collect::<Result<Vec<_>, _>>()?;
            match place {
                Place::Cpu => on_cpu::calculate(self, calculation, &operands, len),
                Place::Gpu(gpu) => on_gpu::calculate(self, gpu, calculation, &operands, len),
            }
        })
    }

    fn load_at(
        &self,
        place: Place,
        element: Element,
        column: &Column,
        failures: Option<&[u8]>,
    ) -> Result<Vector, Error> {
        match place {
            Place::Cpu => on_cpu::load(self, element, column, failures),
            Place::Gpu(gpu) => on_gpu::load(self, gpu, element, column, failures),
        }
    }

    fn bring(&self, vector: &Vector, place: Place) -> Result<Vector, Error> {
        if vector.place() == place {
            return Ok(vector.clone());
        }
        let items = vector.read()?;
        self.load_at(place, vector.element, items.values(), Some(items.status_codes()))
    }

    /// Chooses a device for a vector of `len` items, and calls `make` with it. If a GPU fails,
    /// retries on the next GPU, and finally on the CPU if the backend allows.
    fn somewhere(
        &self,
        len: usize,
        make: impl Fn(Place) -> Result<Vector, Error>,
    ) -> Result<Vector, Error> {
        let shared = self.shared()?;
        if u32::try_from(len).is_err() {
            return Err(Error::InvalidBatch("a vector has fewer than 2^32 items".into()));
        }
        if let Some(place) = self.pinned {
            return make(place);
        }
        let (gpus, only_gpu) = (&shared.cards, shared.config.backend == Backend::Gpu);
        let in_turn = (self.gpu..gpus.len()).chain(0..self.gpu);
        for gpu in in_turn.filter(|_| only_gpu || len >= SHORTEST_ON_GPU) {
            let Ok(term) = gpus[gpu].health.term() else { continue };
            match make(Place::Gpu(gpu)) {
                Err(_) if gpus[gpu].health.check(term).is_err() => {}
                outcome => return outcome,
            }
        }
        match only_gpu {
            true => Err(Error::NoGpu(shared.services.scheduler.no_gpu().unwrap_or_default())),
            false => make(Place::Cpu),
        }
    }
}

impl std::fmt::Debug for Arithmetic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Arithmetic({})", self.group)
    }
}
