//! A body is a list of fields: a tag of 2 bytes, a length of 4, and a value.

use bytes::{Buf, BufMut, Bytes};
use warpseal_core::Column;

use crate::refusal::{Code, Refusal};

/// Tags below this are defined, or may come to be.
const TAGS: usize = 32;

/// A request's field with this bit in its tag may be ignored.
const OPTIONAL: u16 = 0x8000;

/// In place of a column's width, when a length for each item follows.
const VARIABLE: u32 = u32::MAX;

/// The fields of a body, as ranges of it.
pub(crate) struct Fields {
    body: Bytes,
    found: [(u32, u32); TAGS],
    /// A bit for each tag that is there and has not been taken.
    left: u32,
}

/// A field's value, with its name for messages.
pub(crate) struct Field {
    pub bytes: Bytes,
    name: &'static str,
}

pub(crate) fn put_field(out: &mut Vec<u8>, tag: u16, value: &[u8]) {
    put_field_with(out, tag, |out| out.put_slice(value));
}

pub(crate) fn put_field_with(out: &mut Vec<u8>, tag: u16, write: impl FnOnce(&mut Vec<u8>)) {
    out.put_u16_le(tag);
    out.put_u32_le(0);
    let start = out.len();
    write(out);
    let len = u32::try_from(out.len() - start).unwrap_or(u32::MAX);
    out[start - 4..start].copy_from_slice(&len.to_le_bytes());
}

pub(crate) fn put_column(out: &mut Vec<u8>, tag: u16, column: &Column) {
    put_field_with(out, tag, |out| {
        out.put_u32_le(column.width().map_or(VARIABLE, |width| width as u32));
        if column.width().is_none() {
            column.iter().for_each(|item| out.put_u32_le(item.len() as u32));
        }
        out.put_slice(column.as_bytes());
    });
}

impl Fields {
    /// A request's fields. The caller takes those it knows, and then calls `finish`.
    pub fn of_request(body: Bytes) -> Result<Self, Refusal> {
        Self::new(body, |tag| tag & OPTIONAL != 0)
    }

    /// A reply's fields, of which the unknown are ignored.
    pub fn of_reply(body: Bytes) -> Result<Self, Refusal> {
        Self::new(body, |_| true)
    }

    fn new(body: Bytes, may_ignore: impl Fn(u16) -> bool) -> Result<Self, Refusal> {
        let (mut found, mut left, mut rest) = ([(0, 0); TAGS], 0_u32, &body[..]);
        while !rest.is_empty() {
            let cut_short = || Refusal::malformed("a field runs past the end of its frame");
            let tag = rest.try_get_u16_le().map_err(|_| cut_short())?;
            let len = rest.try_get_u32_le().map_err(|_| cut_short())?;
            let start = (body.len() - rest.len()) as u32;
            rest = rest.get(len as usize..).ok_or_else(cut_short)?;
            match found.get_mut(usize::from(tag)) {
                Some(_) if left & 1 << tag != 0 => {
                    return Err(Refusal::malformed(format!("field {tag} is there twice")));
                }
                Some(slot) => (*slot, left) = ((start, start + len), left | 1 << tag),
                None if may_ignore(tag) => {}
                None => return Err(unknown(tag.into())),
            }
        }
        Ok(Self { body, found, left })
    }

    pub fn take(&mut self, tag: u16, name: &'static str) -> Option<Field> {
        let (start, end) = self.found[usize::from(tag)];
        let there = self.left & 1 << tag != 0;
        self.left &= !(1 << tag);
        there.then(|| Field { bytes: self.body.slice(start as usize..end as usize), name })
    }

    pub fn require(&mut self, tag: u16, name: &'static str) -> Result<Field, Refusal> {
        self.take(tag, name)
            .ok_or_else(|| Refusal::malformed(format!("the field {name} is missing")))
    }

    /// Refuses a request with a field that was not understood, rather than half obey it.
    pub fn finish(&self) -> Result<(), Refusal> {
        if self.left == 0 { Ok(()) } else { Err(unknown(self.left.trailing_zeros())) }
    }
}

fn unknown(tag: u32) -> Refusal {
    Refusal::new(Code::Unsupported, format!("field {tag} is not known to this server"))
}

impl Field {
    pub fn malformed(&self, how: impl std::fmt::Display) -> Refusal {
        Refusal::malformed(format!("the field {} {how}", self.name))
    }

    /// The bytes of a number of exactly this size.
    pub fn number<const SIZE: usize>(&self) -> Result<[u8; SIZE], Refusal> {
        self.bytes[..]
            .try_into()
            .map_err(|_| self.malformed(format_args!("must be {SIZE} bytes long")))
    }

    pub fn flag(&self) -> Result<bool, Refusal> {
        match self.number()? {
            [flag @ 0..=1] => Ok(flag == 1),
            _ => Err(self.malformed("must be 0 or 1")),
        }
    }

    /// Takes the next `len` bytes.
    pub fn split(&mut self, len: usize) -> Result<Bytes, Refusal> {
        match len <= self.bytes.len() {
            true => Ok(self.bytes.split_to(len)),
            false => Err(self.malformed("is cut short")),
        }
    }

    pub fn next_u32(&mut self) -> Result<u32, Refusal> {
        self.bytes.try_get_u32_le().map_err(|_| self.malformed("is cut short"))
    }

    /// A column of `items` items, which shares the frame's memory.
    pub fn column(mut self, items: usize) -> Result<Column, Refusal> {
        let width = self.next_u32()?;
        if width == VARIABLE {
            let lengths = self.split(items.saturating_mul(4))?;
            let lengths = numbers(&lengths).map(|len| len as usize);
            let column = Column::variable(lengths, self.bytes.clone());
            return column
                .map_err(|_| self.malformed("has lengths that do not add up to its bytes"));
        }
        match items.checked_mul(width as usize) == Some(self.bytes.len()) {
            true => Ok(Column::uniform(items, width as usize, self.bytes)),
            false => Err(self.malformed(format_args!("is not {items} items of {width} bytes"))),
        }
    }
}

pub(crate) fn numbers(bytes: &[u8]) -> impl ExactSizeIterator<Item = u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes)
}
