//! Signs a million digests: `cargo run --release --example million`.
use warpseal::{Batch, Column, Config, Engine, Hash, Inputs, KeyType, PrivateKey, Scheme};

fn main() -> Result<(), warpseal::Error> {
    let (engine, key) = (Engine::new(Config::default())?, PrivateKey::generate(KeyType::P256)?);
    let digests = (0..1_000_000_u32).map(|i| Hash::Sha256.digest(&i.to_le_bytes()));
    let inputs = Inputs::digests(Hash::Sha256, digests.collect::<Result<Column, _>>()?);
    let results = engine.run(Batch::sign(Scheme::EcdsaP256, &key, inputs))?;
    println!("{results:?}; the first signature is {:02x?}", results.item(0));
    Ok(())
}
