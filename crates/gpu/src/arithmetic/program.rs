//! The kernels of each calculation, in order, and the shapes they are launched in.

use std::ops::Range;
use std::time::Duration;

use warpseal_core::arithmetic::{Calculation, Element, Item};

use super::blocks::Block;
use super::method::Method;
use super::run::{ONE_FIRST, Run};
use super::vector::{self, TILE, Vector};
use crate::curves::launch::{Launch, NEEDS_Y, TableRef};
use crate::curves::shape::{CurveKernels, Shape};
use crate::curves::tables::Scalars;
use crate::driver::{Address, DeviceInfo, Error, Grid};
use crate::lane::Lane;
use crate::limits;

/// The planes that a multiple of G takes, and one of another point, as in
/// `kernels/scheme/launch.cuh`.
const BASE_PLANES: usize = 8;
const POINT_PLANES: usize = 11;

/// As in `kernels/arithmetic/inversion.cuh`.
const INVERTING_THREADS: usize = 128;

/// The most items that a thread shares an inversion among. Beyond these little is gained, while a
/// multiplication's temporaries grow, and so does the wait of whatever else needs the card.
const DEEPEST_ELEMENTWISE: usize = 128;
const DEEPEST_AFFINE: usize = 32;

/// The Jacobian method's pieces, and its launches within one, in waves.
const JACOBIAN_PIECE: usize = 6;
const JACOBIAN_LAUNCH: usize = 3;

/// A piece of secret multiples of G is one launch, with this many items for each thread. That fills
/// the workspace, and so shares the table's copy and the inversions most widely.
const BASE_DEPTH: usize = 6;

/// The sum of (2j + 1) B_j, from the buckets B_j in temporaries 0 to 3. Each row adds two
/// temporaries into a third, and leaves the sum's two halves in 0 and 1.
const BUCKET_SUMS: [[usize; 3]; 6] = [
    [2, 3, 4], // B2 + B3
    [1, 4, 5], // B1 + B2 + B3
    [0, 5, 1], // B0 + B1 + B2 + B3
    [4, 3, 0], // B2 + 2 B3
    [0, 5, 2], // B1 + 2 B2 + 3 B3
    [2, 2, 0], // twice that
];

/// A calculation on given vectors, with the tables and the memory that it needs.
pub struct Program<'a> {
    calculation: Calculation,
    operands: &'a [&'a Vector],
    result: &'a Vector,
    /// Of the generator, if it is multiplied.
    table: TableRef,
    route: Route,
    piece_len: usize,
}

enum Route {
    Elementwise(&'static str),
    Jacobian,
    /// The block has the prefixes of a piece, and then its temporary vectors.
    Affine(Block),
}

/// The most threads in a block that shares inversions, as in `kernels/entry/arithmetic.cuh`.
fn sharing_threads(curve: CurveKernels) -> usize {
    if curve.width > 32 { 256 } else { 384 }
}

/// At most one block a multiprocessor, with an integer of shared memory for each thread.
fn sharing_grid(info: &DeviceInfo, curve: CurveKernels, items: usize, table_bytes: usize) -> Grid {
    let threads = items.div_ceil(info.multiprocessors).next_multiple_of(INVERTING_THREADS);
    let threads = threads.min(sharing_threads(curve));
    Grid {
        blocks: items.div_ceil(threads).min(info.multiprocessors) as u32,
        threads: threads as u32,
        shared_bytes: (table_bytes + threads * curve.width) as u32,
    }
}

impl<'a> Program<'a> {
    /// Each operand has as many items as the result, or one. Unless a method is `forced` it takes
    /// the faster, or the Jacobian one if the other's temporaries do not fit.
    pub fn new(
        calculation: Calculation,
        operands: &'a [&'a Vector],
        result: &'a Vector,
        forced: Option<Method>,
    ) -> Result<Self, Error> {
        assert!(operands.iter().map(|operand| &operand.element).eq(calculation.operands()));
        assert_eq!(result.element, calculation.result());
        let (device, group, items) = (&result.device, result.group, result.len);
        let (info, curve) = (device.info(), CurveKernels::from(group.curve()));
        let generator =
            |scalars| device.blocks.making_room(|| device.tables.generator(curve, scalars));
        let table = match calculation {
            Calculation::MultiplyBase => generator(Scalars::Secret)?,
            Calculation::MultiplyBaseVartime => generator(Scalars::Public)?,
            _ => TableRef::default(),
        };
        let program = |route, most| Self {
            calculation,
            operands,
            result,
            table,
            route,
            piece_len: vector::piece_len(items, most),
        };
        let threads = info.multiprocessors * sharing_threads(curve);
        let elementwise =
            |step| Ok(program(Route::Elementwise(step), threads * DEEPEST_ELEMENTWISE));
        // Whole waves fill the card, so only the last piece is short.
        let piece_len = match calculation {
            Calculation::MultiplyBase => BASE_DEPTH * threads,
            _ => JACOBIAN_PIECE * limits::wave(info),
        };
        let jacobian = || Ok(Self { piece_len, ..program(Route::Jacobian, threads) });

        let temporaries = match calculation {
            Calculation::FieldMultiply => return elementwise("multiply_fields"),
            Calculation::FieldInvert => return elementwise("invert_fields"),
            Calculation::Add => return elementwise("add_points"),
            Calculation::MultiplyBaseVartime => return jacobian(),
            _ if !group.curve().is_weierstrass() => return jacobian(),
            Calculation::Multiply => 6,
            Calculation::MultiplyBase => 2,
        };
        let shared_bytes =
            sharing_grid(info, curve, items.max(1), table_bytes(curve, table)).shared_bytes;
        let method = forced.unwrap_or(Method::fastest(calculation, items));
        if method == Method::Jacobian || shared_bytes as usize > info.shared_memory {
            return jacobian();
        }
        let most = threads * DEEPEST_AFFINE;
        let bytes = |element| vector::bytes(group, element, vector::piece_len(items, most));
        match device.blocks.take(bytes(Element::Field) + temporaries * bytes(Element::Point)) {
            Ok(block) => Ok(program(Route::Affine(block), most)),
            Err(error) if error == Error::OutOfMemory && forced.is_none() => jacobian(),
            Err(error) => Err(error),
        }
    }

    /// The length of every piece but the last.
    pub fn piece_len(&self) -> usize {
        self.piece_len
    }

    /// The most lanes that may run pieces at once. With two, one piece's check overlaps the other's
    /// kernels. The affine method gets one, since its pieces share their temporaries.
    pub fn lanes(&self) -> usize {
        if matches!(self.route, Route::Affine(_)) { 1 } else { 2 }
    }

    /// Calculates a piece, and returns the time its kernels took. `check` sees the operands and the
    /// result of item `sample`.
    pub fn run<T>(
        &self,
        lane: &mut Lane,
        piece: Range<usize>,
        sample: usize,
        check: impl FnOnce(&[Item<'_>], Item<'_>) -> T,
    ) -> Result<(Duration, T), Error> {
        assert!(piece.len() <= self.piece_len);
        let mut run = Run::new(lane, &[self.operands, &[self.result]].concat());
        match &self.route {
            Route::Elementwise(step @ "multiply_fields") => run.step(step, self.launch(&piece)),
            Route::Elementwise(step) => sharing_step(&mut run, step, self.launch(&piece)),
            Route::Jacobian => self.list_jacobian(&mut run, &piece),
            Route::Affine(block) => self.list_affine(&mut run, &piece, block.address()),
        }
        if self.calculation == Calculation::MultiplyBase && !run.info().ecc {
            run.curve_step("check_secret_table", Shape::Plain, self.launch(&piece));
        }

        let mut read = |vector: &Vector| run.read_up_to(vector, sample.min(vector.len - 1));
        let operands: Vec<_> = self.operands.iter().map(|operand| read(operand)).collect();
        let result = read(self.result);
        let time = run.execute()?;
        let operands: Vec<_> = operands.iter().map(|operand| run.last_item(operand)).collect();
        Ok((time, check(&operands, run.last_item(&result))))
    }

    fn launch(&self, piece: &Range<usize>) -> Launch {
        let mut launch = Launch {
            items: piece.len() as u32,
            result: self.result.address(piece),
            table: self.table,
            secret_table: self.table,
            ..Launch::default()
        };
        for (which, operand) in self.operands.iter().enumerate() {
            let is_one = operand.len == 1;
            launch.operands[which] = operand.address(if is_one { &(0..1) } else { piece });
            launch.flags |= if is_one { ONE_FIRST << which } else { 0 };
        }
        launch
    }

    fn list_jacobian(&self, run: &mut Run<'_>, piece: &Range<usize>) {
        let planes =
            if self.calculation == Calculation::Multiply { POINT_PLANES } else { BASE_PLANES };
        let (wave, item_bytes) = (limits::wave(run.info()), planes * run.curve.width);
        let (workspace, scratch) =
            (run.resources.workspace.address(), run.resources.scratch.address());
        let fitting = run.resources.workspace.len() / item_bytes;
        let most = match self.calculation {
            Calculation::MultiplyBase => fitting / TILE * TILE,
            _ => wave * JACOBIAN_LAUNCH.min(fitting / wave),
        };
        for start in piece.clone().step_by(most) {
            let mut launch =
                Launch { workspace, scratch, ..self.launch(&(start..piece.end.min(start + most))) };
            launch.flags |= NEEDS_Y;
            match self.calculation {
                Calculation::MultiplyBaseVartime => run.step("multiply_base_vartime", launch),
                Calculation::MultiplyBase => {
                    run.step("place_factors", launch);
                    run.curve_step("multiply_base", Shape::SecretTable, launch);
                }
                _ => {
                    run.step("place_factors", launch);
                    run.curve_step("multiply_point", Shape::ThreeBlocks, launch);
                }
            }
            run.curve_step("normalize", Shape::Inverting, launch);
            run.step("collect_products", launch);
        }
        // Multiples of other points keep the card busy anyway, and gain from sharing it.
        run.takes_turns = piece.len() >= wave && self.calculation != Calculation::Multiply;
        run.secrets.push((workspace, piece.len().min(most) * item_bytes));
        if self.calculation == Calculation::Multiply {
            // The point may be an earlier product, and the scratch has its multiples.
            run.secrets.push((scratch, run.resources.scratch.len()));
        }
    }

    fn list_affine(&self, run: &mut Run<'_>, piece: &Range<usize>, prefixes: Address) {
        let bytes = |element| vector::bytes(self.result.group, element, piece.len());
        let temporary =
            |index| prefixes + (bytes(Element::Field) + index * bytes(Element::Point)) as Address;
        let launch = Launch { scratch: prefixes, workspace: temporary(0), ..self.launch(piece) };
        let add = |run: &mut Run<'_>, operands: [usize; 2], result| {
            let (items, operands) = (launch.items, operands.map(temporary));
            sharing_step(
                run,
                "add_points",
                Launch { items, operands, result, ..Launch::default() },
            );
        };

        run.persisting = Some((prefixes, bytes(Element::Field)));
        if self.calculation == Calculation::Multiply {
            sharing_step(run, "fill_buckets", launch);
            for [first, second, sum] in BUCKET_SUMS {
                add(run, [first, second], temporary(sum));
            }
        } else {
            sharing_step(run, "sum_base_windows", launch);
        }
        add(run, [0, 1], launch.result);
    }
}

/// The shared memory that a copy of the secret table takes, if there is one.
fn table_bytes(curve: CurveKernels, table: TableRef) -> usize {
    if table.entries == 0 { 0 } else { curve.shared_bytes(table.window) }
}

fn sharing_step(run: &mut Run<'_>, step: &'static str, launch: Launch) {
    let table_bytes = table_bytes(run.curve, launch.secret_table);
    let grid = sharing_grid(run.info(), run.curve, launch.items as usize, table_bytes);
    run.step_in(grid, step, launch);
}
