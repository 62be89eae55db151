//! Why settings cannot be used. Each front end reports that with its own names for the settings.

use crate::{Error, Hash, Operation, Scheme, Setting};

/// Why settings cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Conflict {
    /// A reason that names no setting.
    Plain(Error),
    /// The setting has no meaning in this operation of this scheme.
    NotTaken(Setting, Scheme, Operation),
    /// The data contradicts the caller. The values are given where they may be quoted.
    Contradiction(Setting, Option<(String, String)>),
    /// The data names a weak hash, which is accepted only if the caller names it.
    WeakHash(Hash),
    /// The key's file allows only this value. The last part says where the file does so.
    Restricted(Setting, String, String),
    /// A key is to be recovered from a message whose hash nobody named.
    NoHashToRecover,
}

impl Conflict {
    /// The reason in words. `spell` gives the name by which the caller sets a setting.
    pub fn explain(&self, spell: impl Fn(Setting) -> String) -> String {
        let hash = || spell(Setting::Hash);
        match self {
            Self::Plain(Error::InvalidBatch(why)) => why.clone(),
            Self::Plain(error) => error.to_string(),
            Self::NotTaken(setting, scheme, operation) => {
                not_taken(*setting, (*scheme, *operation), &spell)
            }
            Self::Contradiction(setting, Some((given, due))) => {
                format!("{} is {given}, but {} is {due}", setting.name(), spell(*setting))
            }
            Self::Contradiction(setting, None) => {
                format!("{} differs from {}", setting.name(), spell(*setting))
            }
            Self::WeakHash(weak) => {
                format!(
                    "a row cannot choose the hash {weak}; it counts only with {} {weak}",
                    hash()
                )
            }
            Self::Restricted(setting, due, source) => {
                format!("by {source}, the key works only with {} {due}", spell(*setting))
            }
            Self::NoHashToRecover => format!(
                "recovering from a message needs its hash named, since each hash gives another \
                 key: {} eip191 for Ethereum's personal_sign, or keccak256, or sha256",
                hash()
            ),
        }
    }
}

impl From<Error> for Conflict {
    fn from(error: Error) -> Self {
        Self::Plain(error)
    }
}

impl From<Conflict> for Error {
    fn from(conflict: Conflict) -> Self {
        match conflict {
            Conflict::Plain(error) => error,
            other => Self::InvalidBatch(other.explain(|setting| setting.name().into())),
        }
    }
}

/// Says where the setting does have a meaning.
fn not_taken(
    setting: Setting,
    (scheme, operation): (Scheme, Operation),
    spell: &impl Fn(Setting) -> String,
) -> String {
    let name = spell(setting);
    let operations = |scheme: Scheme| {
        scheme.operations().iter().filter(move |other| scheme.has_setting(setting, **other))
    };
    let own: Vec<_> = operations(scheme).map(|other| other.name()).collect();
    let others = Scheme::ALL.iter().filter(|other| operations(**other).next().is_some());
    let is_context = matches!(setting, Setting::Sm2Id | Setting::Context | Setting::OaepLabel);
    match scheme.row().context.filter(|_| is_context && scheme.has_context(operation)) {
        Some(context) => format!("{scheme} takes no {name}, but {}", spell(context.setting)),
        None if setting == Setting::Hash => format!("{operation} takes no {name}"),
        None if own.is_empty() => {
            let others: Vec<_> = others.map(|other| other.name()).collect();
            format!("{scheme} takes no {name}; {name} is for {}", others.join(", "))
        }
        None => format!("{operation} takes no {name}; {name} is for {}", own.join(", ")),
    }
}
