//! The frame of a batch's results.

use bytes::{BufMut, Bytes};
use warpseal_core::{Results, Tier};

use crate::fields::{Fields, numbers, put_column, put_field, put_field_with};
use crate::frame::{FrameType, put_frame};
use crate::refusal::Refusal;

const STATUSES: u16 = 1;
const VALUES: u16 = 2;
const TIER: u16 = 3;
const KEY_VERSIONS: u16 = 4;
const ITEM_VERSIONS: u16 = 5;

/// A server's answer to a batch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reply {
    /// A status and a value for each item.
    pub results: Results,
    /// The version that was used, or tried first, of each key that the batch named, in order.
    pub key_versions: Vec<u32>,
    /// Where several versions of a key could be tried, the one that fitted each item, or 0 if none
    /// did. Otherwise it is empty.
    pub item_versions: Vec<u32>,
}

impl Reply {
    #[doc(hidden)]
    pub fn new(results: Results, key_versions: Vec<u32>) -> Self {
        Self { results, key_versions, item_versions: Vec::new() }
    }

    /// The version under which an item succeeded. `key` is the place of the item's key among those
    /// that the batch named: 0 if there was only one.
    ///
    /// # Panics
    /// If there is no such item, as with a slice.
    pub fn key_version(&self, item: usize, key: usize) -> Option<u32> {
        self.results.item(item).ok()?;
        self.item_versions.get(item).or(self.key_versions.get(key)).copied()
    }

    #[doc(hidden)]
    pub fn encode(&self, out: &mut Vec<u8>, id: u64) {
        let put_versions = |out: &mut Vec<u8>, tag, versions: &[u32]| {
            put_field_with(out, tag, |out| versions.iter().for_each(|it| out.put_u32_le(*it)));
        };
        put_frame(out, FrameType::RESULTS, id, |out| {
            put_field(out, STATUSES, self.results.status_codes());
            put_column(out, VALUES, self.results.values());
            put_field(out, TIER, &[self.results.tier().code()]);
            put_versions(out, KEY_VERSIONS, &self.key_versions);
            if !self.item_versions.is_empty() {
                put_versions(out, ITEM_VERSIONS, &self.item_versions);
            }
        });
    }

    /// A tier that this release does not know counts as the CPU.
    #[doc(hidden)]
    pub fn decode(body: Bytes) -> Result<Self, Refusal> {
        let mut fields = Fields::of_reply(body)?;
        let statuses = fields.require(STATUSES, "statuses")?.bytes;
        let values = fields.require(VALUES, "values")?.column(statuses.len())?;
        let [tier] = fields.require(TIER, "tier")?.number()?;
        let key_versions = numbers(&fields.require(KEY_VERSIONS, "key versions")?.bytes).collect();
        let item_versions = match fields.take(ITEM_VERSIONS, "item versions") {
            Some(field) if field.bytes.len() == 4 * statuses.len() => {
                numbers(&field.bytes).collect()
            }
            Some(field) => return Err(field.malformed("must have 4 bytes for each item")),
            None => Vec::new(),
        };
        let results = Results::new(statuses, values, Tier::from_code(tier).unwrap_or(Tier::Cpu));
        Ok(Self { results, key_versions, item_versions })
    }
}
