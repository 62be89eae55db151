//! The files of a set intersection. An input is a request, or a secret and then a response. They
//! come without their checksums, which are added here, or no mutation would get past those.
//!
//! A secret is written back byte for byte, a response answers each point of its request, and no
//! intersection has an item that its requester lacks.

use std::sync::LazyLock;

use warpseal::psi::{Party, Reveal, Rule, Secret};
use warpseal::{Column, Engine, Hash};

use crate::samples::engine;

/// What stands between a secret and its response.
const DIVIDER: &[u8] = b"\n--\n";

const CHECKSUM_LEN: usize = 32;

static ENGINE: LazyLock<Engine> = LazyLock::new(engine);
static PARTY: LazyLock<Party> = LazyLock::new(|| Party::new(&ENGINE).unwrap());

pub fn check(input: &[u8]) -> bool {
    match input.windows(DIVIDER.len()).position(|window| window == DIVIDER) {
        Some(at) => finishes(&sealed(&input[..at]), &sealed(&input[at + DIVIDER.len()..])),
        None => responds(&sealed(input)),
    }
}

fn sealed(content: &[u8]) -> Vec<u8> {
    [content, &Hash::Sha256.digest(content).unwrap()].concat()
}

fn responds(request: &[u8]) -> bool {
    let respond = |request| PARTY.respond(&Column::default(), request, Reveal::Size);
    let Ok(response) = respond(request) else { return false };
    // The header, the checksum and the parts' lengths, as docs/psi.md has them.
    let frame = |parts: usize| 31 + CHECKSUM_LEN + 8 * parts;
    let is_exact = Rule::of_request(request).unwrap() == Rule::Exact;
    let points_len = request.len() - if is_exact { frame(1) } else { frame(2) + 1 };
    assert_eq!(points_len * 16, (response.len() - frame(3) - 1) * 33);
    assert!(respond(&request[..request.len() - 1]).is_err());
    true
}

fn finishes(file: &[u8], response: &[u8]) -> bool {
    let Ok(mut secret) = Secret::from_bytes(file) else { return false };
    assert_eq!(*secret.danger_to_bytes().unwrap(), file);
    let outcome = PARTY.finish(&mut secret, response);
    assert_eq!(secret.danger_to_bytes().is_ok(), outcome.is_err());
    let Ok(common) = outcome else { return false };
    assert!(common.size() <= secret.size().min(common.responder_size()));
    if let Some(items) = common.items() {
        let is_own = |item: &[u8]| (0..file.len()).any(|at| file[at..].starts_with(item));
        assert!(items.len() == common.size() && items.iter().all(is_own));
    }
    true
}

pub fn seeds() -> Vec<Vec<u8>> {
    let content = |file: &[u8]| file[..file.len() - CHECKSUM_LEN].to_vec();
    let mut seeds = Vec::new();
    for (ours, rule, reveal) in [
        ("ash elm ash", Rule::Exact, Reveal::Items),
        ("Ash@Example.org 'elm' \"\"", Rule::Text, Reveal::Items),
        ("elm", Rule::Exact, Reveal::Size),
        ("", Rule::Text, Reveal::Items),
    ] {
        let (request, secret) =
            PARTY.request_with(&ours.split_whitespace().collect(), rule).unwrap();
        let response = PARTY.respond(&Column::from_iter(["elm", "yew"]), &request, reveal).unwrap();
        let secret = secret.danger_to_bytes().unwrap();
        seeds.extend([content(&request), [content(&secret), content(&response)].join(DIVIDER)]);
    }
    seeds
}
