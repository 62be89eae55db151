//! The flags of RSA's paddings.

use anyhow::{Result, ensure};
use clap::Args;
use warpseal::{Batch, Hash, SaltLength, Scheme};

#[derive(Args, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Padding {
    /// The salt of rsa-pss: a number of bytes, digest or max [default: digest to sign, any to verify]
    #[arg(long, value_name = "LENGTH")]
    pub salt_length: Option<SaltLength>,
    /// The hash of the masks of rsa-pss or rsa-oaep [default: the same as --hash]
    #[arg(long, value_name = "HASH")]
    pub mgf1_hash: Option<Hash>,
}

impl Padding {
    pub fn check(self, scheme: Scheme) -> Result<()> {
        ensure!(
            self.salt_length.is_none() || scheme == Scheme::RsaPss,
            "--salt-length is for rsa-pss"
        );
        ensure!(
            self.mgf1_hash.is_none() || has_masks(scheme),
            "--mgf1-hash is for rsa-pss and rsa-oaep"
        );
        Ok(self.mgf1_hash.iter().try_for_each(|hash| scheme.check_hash(*hash, true))?)
    }

    pub fn apply<K>(self, batch: Batch<K>) -> Batch<K> {
        let batch = self.salt_length.into_iter().fold(batch, Batch::salt_length);
        self.mgf1_hash.into_iter().fold(batch, Batch::mgf1_hash)
    }
}

pub fn has_masks(scheme: Scheme) -> bool {
    matches!(scheme, Scheme::RsaPss | Scheme::RsaOaep)
}
