//! Which encoding each field has.

use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use warpseal_core::Encoding;

use super::fields::{Field, Mapping, same};

/// One `--encoding`: for all fields, or for the one of this name.
#[derive(Clone)]
pub struct Choice {
    name: Option<String>,
    encoding: Encoding,
}

#[derive(Clone, Copy)]
pub struct Encodings([Encoding; Field::ALL.len()]);

impl Encodings {
    /// A field goes by its own name, or by the one that `--column` gave it.
    pub fn new(choices: &[Choice], mappings: &[Mapping]) -> Result<Self> {
        let (mut common, mut own) = (None, [None; Field::ALL.len()]);
        for Choice { name, encoding } in choices {
            let field = name.as_ref().map(|name| encoded_field(name, mappings)).transpose()?;
            let slot = field.map_or(&mut common, |field| &mut own[field as usize]);
            ensure!(
                slot.replace(*encoding).is_none_or(|earlier| earlier == *encoding),
                "--encoding names two encodings for {}; give each field its own, as in --encoding \
                 message=base64",
                field.map_or("all fields", Field::name)
            );
        }
        Ok(Self(std::array::from_fn(|index| {
            let is_ethereums = matches!(Field::ALL[index], Field::Address | Field::R | Field::S);
            own[index].or(common.filter(|_| !is_ethereums)).unwrap_or_default()
        })))
    }

    pub fn of(&self, field: Field) -> Encoding {
        self.0[field as usize]
    }
}

impl FromStr for Choice {
    type Err = warpseal::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text.rsplit_once('=') {
            Some((name, encoding)) => Self { name: Some(name.into()), encoding: encoding.parse()? },
            None => Self { name: None, encoding: text.parse()? },
        })
    }
}

/// The flags under which a text that did not decode might, if it is long enough to tell.
pub fn other_flags(field: Field, failed: Encoding, text: &str) -> Option<String> {
    let fits = |encoding: &&Encoding| {
        let is_digit = |letter: char| match encoding {
            Encoding::Base58 => letter.is_ascii_alphanumeric() && !"0OIl".contains(letter),
            Encoding::Base64 => letter.is_ascii_alphanumeric() || "+/-_=\r\n".contains(letter),
            _ => letter.is_ascii_hexdigit(),
        };
        **encoding != failed && text.trim_start_matches("0x").chars().all(is_digit)
    };
    let flag = |encoding| format!("--encoding {field}={encoding}");
    let flags: Vec<_> = Encoding::ALL.iter().filter(fits).map(flag).collect();
    (text.len() >= 16 && field != Field::Address && !flags.is_empty()).then(|| flags.join(" or "))
}

fn encoded_field(name: &str, mappings: &[Mapping]) -> Result<Field> {
    let mapped = mappings.iter().find(|it| !it.name.is_empty() && same(&it.name, name));
    match Field::named(name).or(mapped.map(|it| it.field)) {
        Some(field) if Field::ENCODED.contains(&field) => Ok(field),
        _ => {
            let names: Vec<_> = Field::ENCODED.iter().map(|field| field.name()).collect();
            bail!("--encoding: {name:?} is no field that has one; those are {}", names.join(", "))
        }
    }
}
