//! Fuzz targets for the parsers that are written here. scripts/fuzz runs them under libFuzzer, and a
//! test runs each briefly. A target panics on an input that breaks one of its properties.

mod cells;
mod frames;
mod key_files;
mod layouts;
mod psi;
mod rows;
mod samples;
mod tokens;
mod transactions;
mod transit;

/// A parser under test.
pub struct Target {
    /// What scripts/fuzz calls it.
    pub name: &'static str,
    /// Valid inputs, as Warpseal itself writes them.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Checks one input, and tells whether the parser accepted it.
    pub check: fn(&[u8]) -> bool,
}

const TARGETS: &[Target] = &[
    Target { name: "frames", seeds: frames::seeds, check: frames::check },
    Target { name: "csv", seeds: rows::csv_seeds, check: rows::check },
    Target { name: "json-lines", seeds: rows::json_seeds, check: rows::check },
    Target { name: "cells", seeds: cells::seeds, check: cells::check },
    Target { name: "tokens", seeds: tokens::seeds, check: tokens::check },
    Target { name: "transactions", seeds: transactions::seeds, check: transactions::check },
    Target { name: "key-files", seeds: key_files::seeds, check: key_files::check },
    Target { name: "layouts", seeds: layouts::seeds, check: layouts::check },
    Target { name: "transit", seeds: transit::seeds, check: transit::check },
    Target { name: "psi", seeds: psi::seeds, check: psi::check },
];

impl Target {
    /// The target of this name.
    ///
    /// # Panics
    /// If there is none, naming those that there are.
    pub fn named(name: &str) -> &'static Self {
        let names = Vec::from_iter(TARGETS.iter().map(|target| target.name));
        let found = TARGETS.iter().find(|target| target.name == name);
        found.unwrap_or_else(|| panic!("there is no target {name:?}; there are {names:?}"))
    }
}
