//! A launch of the stated capacity fits a lane's buffers.

use warpseal_core::{Batch, Column, KeyType, Keys, PrivateKey, Scheme, Work};
use warpseal_gpu::testing::Emulation;

use crate::{emulated, run};

#[test]
fn a_full_launch_of_rsa_can_have_a_key_for_each_item() {
    let (lane, scheme) = (&mut emulated(Emulation::default()), Scheme::RsaOaep);
    let key = PrivateKey::generate(KeyType::Rsa2048).unwrap();
    let batch = |items: usize| {
        let with_own_modulus = |item: usize| {
            let mut der = key.public_key().as_bytes().to_vec();
            der[100..108].copy_from_slice(&(item as u64).to_le_bytes());
            der
        };
        let keys: Column = (0..items).map(with_own_modulus).collect();
        Batch::encrypt(scheme, Keys::per_item(keys), vec![[7_u8; 32]; items])
    };
    let kind = Work::new(batch(1)).unwrap().kind();
    let items = lane.limits().capacity(kind);
    assert!(run(lane, batch(items)).all_ok());
}
