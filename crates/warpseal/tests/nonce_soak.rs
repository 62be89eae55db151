//! No r repeats among very many signatures of one digest under one key: across lanes, restarts of
//! the process, and the presigning pool. A real GPU makes 100 million; the emulated device, fewer.

use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;

use warpseal::{
    Backend, Batch, Config, Engine, Hash, Inputs, KeyType, PrivateKey, Results, Scheme, Tier,
};

const SCHEME: Scheme = Scheme::EcdsaP256;
const PROCESSES: usize = 4;
const CHILD: &str = "WARPSEAL_SOAK_CHILD";

/// For each process: the batches that go to lanes, their size, and the signatures from the pool.
fn amounts() -> (usize, usize, usize) {
    if warpseal::devices().is_ok() { (80, 250_000, 5_000_000) } else { (8, 2000, 8000) }
}

fn main() {
    let (batches, size, presigned) = amounts();
    if std::env::var_os(CHILD).is_some() {
        return sign(batches, size, presigned);
    }
    if let Err(why) = warpseal::devices() {
        warpseal_testkit::skip_gpu(why);
    }
    let mut all: Vec<u128> = Vec::new();
    for _ in 0..PROCESSES {
        let mut child = Command::new(std::env::current_exe().unwrap());
        let output = child.env(CHILD, "1").stderr(Stdio::inherit()).output().unwrap();
        assert!(output.status.success());
        all.extend(output.stdout.as_chunks().0.iter().copied().map(u128::from_be_bytes));
    }
    assert_eq!(all.len(), PROCESSES * (batches * size + presigned));
    all.sort_unstable();
    assert!(all.windows(2).all(|pair| pair[0] != pair[1]), "an r repeats");
    println!(
        "no r repeats among {} signatures, {} of them presigned",
        all.len(),
        PROCESSES * presigned
    );
}

/// Writes the leading 128 bits of each r.
fn sign(batches: usize, size: usize, presigned: usize) {
    let mut config = Config::default().backend(Backend::Gpu).danger_presign(SCHEME, 4 * size);
    if warpseal::devices().is_err() {
        config = config.emulate(Arc::default());
    }
    let engine = Engine::new(config.queue_time(std::time::Duration::MAX)).unwrap();
    let key = PrivateKey::from_bytes(KeyType::P256, &[0x11; 32]).unwrap();
    let batch =
        |items| Batch::sign(SCHEME, &key, Inputs::digests(Hash::Sha256, vec![[0x22; 32]; items]));
    let mut out = BufWriter::with_capacity(1 << 20, std::io::stdout().lock());
    let mut write = |results: &Results| {
        results.iter().for_each(|item| out.write_all(&item.unwrap()[..16]).unwrap())
    };

    let (large, small) = (batch(size), batch(250));
    for _ in 0..batches / 8 {
        let pending = [(); 8].map(|()| engine.submit(large.clone()).unwrap());
        pending.into_iter().for_each(|pending| write(&pending.wait().unwrap()));
    }
    let from_pool = std::iter::repeat_with(|| engine.run(small.clone()).unwrap());
    from_pool
        .filter(|results| results.tier() == Tier::Presigned)
        .take(presigned / 250)
        .for_each(|results| write(&results));
    out.flush().unwrap();
}
