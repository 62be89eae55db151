//! Enumerations that have a name for people and a code for frames.

/// Declares such an enumeration. Each variant lists its code, its name and any aliases.
macro_rules! named_enum {
    (
        $(#[$meta:meta])*
        $type:ident: $code_type:ty, $what:literal {
            $($(#[$variant_meta:meta])* $variant:ident = $code:literal, $name:literal $(| $alias:literal)*;)+
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $type {
            $($(#[$variant_meta])* $variant,)+
        }

        impl $type {
            /// Every value that this release knows.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// Its name on the command line.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            /// Its number in the native protocol.
            pub const fn code(self) -> $code_type {
                match self {
                    $(Self::$variant => $code,)+
                }
            }

            /// The value that has this number in the native protocol.
            pub const fn from_code(code: $code_type) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        /// Accepts the usual aliases, in any letter case, with or without hyphens.
        impl std::str::FromStr for $type {
            type Err = crate::Error;

            fn from_str(text: &str) -> Result<Self, crate::Error> {
                $(if [$name $(, $alias)*].iter().any(|name| crate::names::same(name, text)) {
                    return Ok(Self::$variant);
                })+
                Err(crate::Error::UnknownName {
                    what: $what,
                    name: text.chars().take(64).collect(),
                    known: [$($name),+].join(", "),
                })
            }
        }
    };
}
pub(crate) use named_enum;

pub(crate) fn same(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        let kept = name.trim().bytes().filter(|byte| !b"-_".contains(byte));
        kept.map(|byte| byte.to_ascii_lowercase())
    }
    letters(a).eq(letters(b))
}

#[cfg(test)]
mod tests {
    use crate::{Hash, KeyType, Scheme};

    #[test]
    fn aliases_and_letter_case_are_accepted() {
        for name in ["p256", "P-256", "prime256v1", "SECP256R1"] {
            assert_eq!(name.parse(), Ok(KeyType::P256));
        }
        assert_eq!("ECDSA-P-256".parse(), Ok(Scheme::EcdsaP256));
        assert_eq!("SHA-256".parse(), Ok(Hash::Sha256));
    }

    #[test]
    fn an_unknown_name_lists_the_known_ones() {
        let message = "md5".parse::<Hash>().unwrap_err().to_string();
        assert!(message.contains("\"md5\"") && message.contains("sha256"), "{message}");
    }
}
