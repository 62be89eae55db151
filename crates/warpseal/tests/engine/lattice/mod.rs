//! ML-DSA and ML-KEM.

mod constructed;
mod launches;
mod vectors;

use warpseal::{Column, Hash, Inputs, Scheme};

const DSA: [Scheme; 3] = [Scheme::MlDsa44, Scheme::MlDsa65, Scheme::MlDsa87];
const KEM: [Scheme; 3] = [Scheme::MlKem512, Scheme::MlKem768, Scheme::MlKem1024];

fn column<T: AsRef<[u8]>>(items: impl IntoIterator<Item = T>) -> Column {
    items.into_iter().collect()
}

fn messages<T: AsRef<[u8]>>(items: impl IntoIterator<Item = T>) -> Inputs {
    Inputs::messages(Hash::None, column(items))
}

#[test]
fn the_self_test_passes() {
    crate::self_test(&[Scheme::MlDsa44, Scheme::MlKem1024]);
}
