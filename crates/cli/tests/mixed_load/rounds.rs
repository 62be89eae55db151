//! What a client asks, and how it knows that the answers are right.
//!
//! The server undoes or verifies all that it has computed, and must come out even. Samples are also
//! checked here, by libraries that share no code with the kernels.

use std::collections::HashMap;
use std::fmt;
use std::ops::AddAssign;

use warpseal_client::{
    Batch, Client, Column, Inputs, KeyName, KeyType, Keys, Operation, PrivateKey, PublicKey,
    Purpose, Results, Scheme, SignatureFormat, Status, Tier,
};
use warpseal_core::Work;

const TEXT_LEN: usize = 40;
const CONTEXT: &str = "mixed load";

pub struct Workload {
    pub scheme: Scheme,
    pub key_type: KeyType,
    pub purpose: Purpose,
    /// Those that the server agrees with, in turn.
    peers: Vec<PrivateKey>,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub requests: usize,
    pub busy: usize,
    pub items: usize,
    pub on_gpu: usize,
    pub checked: usize,
}

pub struct Caller {
    client: Client,
    public_keys: HashMap<(String, u32), PublicKey>,
    tally: Tally,
}

impl Workload {
    pub fn all(large_rsa: bool) -> Vec<Self> {
        let rsa = [KeyType::Rsa2048, KeyType::Rsa3072, KeyType::Rsa4096];
        let purposes = [
            (Operation::Sign, Purpose::Sign),
            (Operation::Agree, Purpose::Agree),
            (Operation::Decrypt, Purpose::Decrypt),
        ];
        let mut all = Vec::new();
        for &scheme in Scheme::ALL.iter().filter(|it| !it.is_symmetric()) {
            let own = [scheme.key_type()];
            let types = if scheme.key_type().is_rsa() {
                &rsa[..if large_rsa { 3 } else { 1 }]
            } else {
                &own
            };
            for (_, purpose) in purposes.into_iter().filter(|(it, _)| scheme.offers(*it)) {
                for &key_type in types {
                    let peers = 0..if purpose == Purpose::Agree { 7 } else { 0 };
                    let peers = peers.map(|_| PrivateKey::generate(key_type).unwrap()).collect();
                    all.push(Self { scheme, key_type, purpose, peers });
                }
            }
        }
        all
    }

    pub fn name(&self) -> String {
        match self.scheme {
            scheme if scheme.key_type().is_rsa() => format!("{scheme} {}", self.key_type),
            scheme => format!("{scheme} {}", self.purpose),
        }
    }

    pub fn key_name(&self) -> String {
        format!("{}-{}", self.key_type, self.purpose)
    }

    /// The first batch of a round, for the key's latest version.
    pub fn opening(&self, items: usize) -> Batch {
        let (scheme, key) = (self.scheme, Keys::one(KeyName::new(self.key_name())));
        let mut texts = vec![[0; TEXT_LEN]; items];
        fastrand::fill(texts.as_flattened_mut());
        match self.purpose {
            Purpose::Agree => {
                let peers = self.peers.iter().map(|peer| peer.public_key().as_bytes());
                Batch::agree(scheme, key, peers.cycle().take(items).collect::<Column>())
            }
            Purpose::Decrypt => Batch::encrypt(scheme, key, texts),
            _ if scheme.offers(Operation::Recover) => {
                Batch::sign(scheme, key, self.inputs(texts.into()))
                    .signature_format(SignatureFormat::Recoverable)
            }
            _ => self
                .in_form(Batch::sign(scheme, key, self.inputs(texts.into())))
                .deterministic(scheme.can_be_deterministic() && fastrand::u8(..4) == 0),
        }
    }

    fn inputs(&self, messages: Column) -> Inputs {
        Inputs::messages(self.scheme.default_hash(), messages)
    }

    fn in_form<K>(&self, batch: warpseal_core::Batch<K>) -> warpseal_core::Batch<K> {
        if self.scheme == Scheme::Ed25519ctx { batch.context(CONTEXT) } else { batch }
    }
}

impl Caller {
    pub fn new(client: Client) -> Self {
        Self { client, public_keys: HashMap::new(), tally: Tally::default() }
    }

    pub fn round(&mut self, workload: &Workload, items: usize) -> Tally {
        let opening = workload.opening(items);
        let (results, versions) = self.run(&opening);
        assert!(results.all_ok(), "{}: {results:?}", workload.name());
        let name = KeyName::new(workload.key_name()).with_version(versions[0]);
        let look_up = || patiently(&mut 0, || self.client.key(name.clone())).public_key;
        let known = self.public_keys.entry((workload.key_name(), versions[0]));
        let (key, request) = (&known.or_insert_with(look_up).clone(), opening.parts().0);
        match (&request.inputs, &request.texts) {
            (Some(it), _) => self.check_signed(workload, (&name, key), it, results.values()),
            (_, Some(texts)) => self.check_sealed(workload, (&name, key), texts, results.values()),
            _ => self.check_agreed(workload, key, results.values()),
        }
        std::mem::take(&mut self.tally)
    }

    fn check_signed(
        &mut self,
        workload: &Workload,
        (name, key): (&KeyName, &PublicKey),
        inputs: &Inputs,
        signatures: &Column,
    ) {
        let (scheme, items) = (workload.scheme, signatures.len());
        let mut signatures = signatures.clone();
        if scheme.offers(Operation::Recover) {
            let found = self.run(&Batch::recover(scheme, inputs.clone(), signatures.clone())).0;
            assert!(found.iter().all(|point| point == Ok(key.as_bytes())), "a key is wrong");
            signatures = signatures.iter().map(|with_id| &with_id[..64]).collect();
        }
        let all = warpseal::Batch::verify(scheme, key, inputs.clone(), signatures.clone());
        let all = workload.in_form(all);
        [fastrand::usize(..items), items - 1]
            .iter()
            .for_each(|item| self.confirm(&all, *item, &[]));

        let (mut altered, wrong) = (inputs.column().as_bytes().to_vec(), fastrand::usize(..=items));
        altered.iter_mut().skip(wrong * TEXT_LEN).take(1).for_each(|byte| *byte ^= 1);
        let altered = workload.inputs(Column::fixed(TEXT_LEN, altered).unwrap());
        let verify = Batch::verify(scheme, name, altered, signatures);
        let due = |item| if item == wrong { Status::InvalidSignature } else { Status::Ok };
        let verdicts = self.run(&workload.in_form(verify)).0;
        assert!(verdicts.statuses().eq((0..items).map(due)), "{}: {verdicts:?}", workload.name());
    }

    /// The last ciphertext is made here.
    fn check_sealed(
        &mut self,
        workload: &Workload,
        (name, key): (&KeyName, &PublicKey),
        texts: &Column,
        sealed: &Column,
    ) {
        let (scheme, first) = (workload.scheme, texts.slice(0..1));
        let own = warpseal_cpu::run_batch(warpseal::Batch::encrypt(scheme, key, first.clone()));
        let all: Column = sealed.iter().chain(own.unwrap().values().iter()).collect();
        let opened = self.run(&Batch::decrypt(scheme, name, all)).0;
        assert!(opened.iter().eq(texts.iter().chain(first.iter()).map(Ok)), "{}", workload.name());
        self.tally.checked += 1;
    }

    /// A peer must find the same secret from its side.
    fn check_agreed(&mut self, workload: &Workload, key: &PublicKey, secrets: &Column) {
        let (peers, item) = (&workload.peers, fastrand::usize(..secrets.len()));
        let server: Column = [key.as_bytes()].iter().collect();
        let mirrored = warpseal::Batch::agree(workload.scheme, &peers[item % peers.len()], server);
        self.confirm(&mirrored, 0, secrets.get(item).unwrap());
        let mut repeated = secrets.iter().zip(secrets.iter().skip(peers.len()));
        assert!(repeated.all(|(first, again)| first == again), "{}", workload.name());
    }

    fn confirm(&mut self, batch: &warpseal::Batch, item: usize, value: &[u8]) {
        let work = Work::new(batch.clone()).unwrap();
        let is_right = warpseal_cpu::confirm_independently(&work, item, Status::Ok, value);
        assert!(is_right, "item {item} is wrong: {batch:?}");
        self.tally.checked += 1;
    }

    fn run(&mut self, batch: &Batch) -> (Results, Vec<u32>) {
        let reply = patiently(&mut self.tally.busy, || self.client.run(batch));
        assert_eq!(reply.results.len(), batch.len());
        self.tally.requests += 1;
        self.tally.items += batch.len();
        self.tally.on_gpu += if reply.results.tier() == Tier::Cpu { 0 } else { batch.len() };
        (reply.results, reply.key_versions)
    }
}

/// "Busy" is the only failure that is allowed, and not for a minute.
fn patiently<T>(
    busy: &mut usize,
    mut call: impl FnMut() -> Result<T, warpseal_client::Error>,
) -> T {
    for _ in 0..6000 {
        match call() {
            Err(error) if error.is_busy() => *busy += 1,
            outcome => return outcome.unwrap(),
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    panic!("the server stays busy");
}

impl Tally {
    pub const TITLES: &str = "  requests      busy         items      on a GPU   checked";
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.requests += other.requests;
        self.busy += other.busy;
        self.items += other.items;
        self.on_gpu += other.on_gpu;
        self.checked += other.checked;
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { requests, busy, items, on_gpu, checked } = self;
        write!(f, "{requests:10}{busy:10}{items:14}{on_gpu:14}{checked:10}")
    }
}
