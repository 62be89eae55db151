//! The rules by which Ed25519 signatures are judged.

use crate::names::named_enum;

named_enum! {
    /// Which Ed25519 signatures count as valid. Rules differ only on signatures that no honest signer
    /// makes, but parties that must agree on every verdict need the same one.
    #[derive(Default)]
    Ed25519Rule: u8, "Ed25519 rule" {
        /// As `Cofactorless`, and neither A nor R has a small order. Under such a key, anyone can
        /// make a signature that the equation accepts; a key and a signature of zeros are an example.
        #[default]
        Strict = 1, "strict";
        /// AWS-LC's: the key A is the canonical encoding of a point of any order, S is below L, and
        /// S B - k A encodes to the very bytes of R, with k reduced modulo L and no cofactor.
        Cofactorless = 0, "cofactorless";
    }
}
