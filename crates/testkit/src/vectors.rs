//! Public conformance vectors, which live outside the project.

use std::path::PathBuf;

/// One line of a vector file.
pub struct Case(serde_json::Value);

/// The cases of `{name}.jsonl` in `WARPSEAL_VECTORS`, or else in `../shared/vectors`.
///
/// Without the file there are none, and the test says so; where `CI` is set, it fails.
pub fn load(name: &str) -> Vec<Case> {
    let beside = || PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../../shared/vectors");
    let folder = std::env::var_os("WARPSEAL_VECTORS").map_or_else(beside, PathBuf::from);
    let path = folder.join(format!("{name}.jsonl"));
    match std::fs::read_to_string(&path) {
        Ok(text) => text.lines().map(|line| Case(serde_json::from_str(line).unwrap())).collect(),
        Err(error) => {
            assert!(std::env::var_os("CI").is_none(), "CI needs {}: {error}", path.display());
            crate::skip(format_args!("all vectors of {}: {error}", path.display()));
            Vec::new()
        }
    }
}

/// As [`load`], with the cases of P-521, which have files of their own.
pub fn load_with_p521(name: &str) -> Vec<Case> {
    [name, &format!("p521_{name}")].into_iter().flat_map(load).collect()
}

impl Case {
    /// Whether the field is there.
    pub fn has(&self, field: &str) -> bool {
        self.0.get(field).is_some()
    }

    /// A text field.
    pub fn text(&self, field: &str) -> &str {
        self.0[field].as_str().unwrap_or_else(|| panic!("no {field} in {}", self.0))
    }

    /// A hexadecimal field.
    pub fn bytes(&self, field: &str) -> Vec<u8> {
        hex::decode(self.text(field)).unwrap()
    }

    /// A hexadecimal integer, padded on the left to at least `width` bytes.
    pub fn integer(&self, field: &str, width: usize) -> Vec<u8> {
        let digits = self.text(field).trim_start_matches('0');
        let padded = digits.len().next_multiple_of(2).max(2 * width);
        hex::decode(format!("{digits:0>padded$}")).unwrap()
    }

    /// A field that is a JSON number.
    pub fn number(&self, field: &str) -> u8 {
        self.0[field].as_u64().and_then(|number| number.try_into().ok()).unwrap()
    }

    /// r then s.
    pub fn signature(&self, width: usize) -> Vec<u8> {
        [self.integer("r", width), self.integer("s", width)].concat()
    }

    /// The signature that signing must give: with the low s, where the case has one.
    pub fn signature_made(&self, width: usize) -> Vec<u8> {
        [
            self.integer("r", width),
            self.integer(if self.has("s_low") { "s_low" } else { "s" }, width),
        ]
        .concat()
    }

    /// The verdict that is due.
    pub fn valid(&self) -> bool {
        self.flag("valid")
    }

    /// A field that is true or false.
    pub fn flag(&self, field: &str) -> bool {
        self.0[field].as_bool().unwrap()
    }
}

impl std::fmt::Display for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}
