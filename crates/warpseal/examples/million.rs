//! Signs a million digests: `cargo run --release --example million`.
use warpseal::{Batch, Column, Config, Engine, Hash, Inputs, KeyType, PrivateKey, Scheme};

fn main() -> Result<(), warpseal::Error> {
    let (engine, key) = (Engine::new(Config::default())?, PrivateKey::generate(KeyType::P256)?);
    let hash = Hash::Sha256;
    let digests: Column = (0..1_000_000_u32).flat_map(|i| hash.digest(&i.to_le_bytes())).collect();
    let results =
        engine.run(Batch::sign(Scheme::EcdsaP256, &key, Inputs::digests(hash, digests)))?;
    println!("{results:?}; the first signature is {:02x?}", results.item(0));
    Ok(())
}
