//! Private set intersection, beside the intersection of plain sets.

use std::collections::BTreeSet;

use warpseal::psi::{Party, Reveal, Rule, Secret};
use warpseal::{Column, Error, Hash};

use crate::{on_cpu, tiers};

/// The magic, the version, the kind and the run.
const HEADER_LEN: usize = 13 + 2 + 16;

/// The parts of a message, as docs/psi.md lays them out.
fn parts(message: &[u8]) -> Vec<&[u8]> {
    let mut rest = &message[HEADER_LEN..message.len() - 32];
    let next = || {
        let len = u64::from_le_bytes(rest.split_off(..8)?.try_into().unwrap());
        rest.split_off(..len as usize)
    };
    std::iter::from_fn(next).collect()
}

/// With the checksum that an edit needs.
fn edited(message: &[u8], edit: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut content = message[..message.len() - 32].to_vec();
    edit(&mut content);
    [Hash::Sha256.digest(&content).unwrap(), content].into_iter().rev().flatten().collect()
}

fn numbers(range: std::ops::Range<u32>) -> Column {
    range.map(u32::to_le_bytes).collect()
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T, Error>, cause: &str) {
    let error = outcome.err().unwrap();
    assert!(matches!(&error, Error::InvalidExchange(why) if why.contains(cause)), "{error}");
}

#[test]
fn it_equals_the_intersection_of_plain_sets_between_any_two_tiers() {
    let parties: Vec<_> = tiers().iter().map(|engine| Party::new(engine).unwrap()).collect();
    let random = &mut fastrand::Rng::with_seed(8);
    for round in 0..36 {
        let universe = [1, 10, 150][round % 3];
        let mut set = || {
            let len = [0, 1, random.usize(..120), random.usize(..120)][random.usize(..4)];
            let item = |number: usize| vec![number as u8; number * number % 301];
            (0..len).map(|_| item(random.usize(..universe))).collect::<Column>()
        };
        let (ours, theirs) = (set(), set());
        let mut unseen: BTreeSet<_> = theirs.iter().collect();
        let responder_size = unseen.len();
        let due: Vec<_> = ours.iter().filter(|item| unseen.remove(item)).collect();

        let [requester, responder] = [(); 2].map(|()| &parties[random.usize(..parties.len())]);
        let reveal = [Reveal::Items, Reveal::Size][round % 2];
        let (request, secret) = requester.request(&ours).unwrap();
        let response = responder.respond(&theirs, &request, reveal).unwrap();
        let mut secret = Secret::from_bytes(&secret.danger_to_bytes().unwrap()).unwrap();
        let common = requester.finish(&mut secret, &response).unwrap();

        assert_eq!((common.size(), common.responder_size()), (due.len(), responder_size));
        let items = common.items().map(|items| items.iter().collect::<Vec<_>>());
        assert_eq!(items, (reveal == Reveal::Items).then_some(due), "round {round}");
    }
}

/// What the requester learns, by a request that is made already.
fn common(party: &Party, (request, mut secret): (Vec<u8>, Secret), theirs: &[&str]) -> Vec<String> {
    let response = party.respond(&Column::from_iter(theirs), &request, Reveal::Items).unwrap();
    let common = party.finish(&mut secret, &response).unwrap();
    common.items().unwrap().iter().map(|item| String::from_utf8(item.into()).unwrap()).collect()
}

#[test]
fn text_is_the_same_despite_quotes_spaces_normal_form_and_the_case_of_an_address() {
    let party = Party::new(&on_cpu()).unwrap();
    let same = [
        ("A@Example.org", "a@example.ORG"),
        ("O'Brien+Tag@mail.Example.org", "o'brien+tag@mail.example.org"),
        ("E\u{301}LISE@BÜCHER.example", "élise@bücher.example"),
        ("J\u{30c}@example.org", "\u{1f0}@example.org"),
        (" \"B@Example.org \"\t", "'b@example.org'"),
        ("\u{feff}oak\u{a0}", "“oak”"),
        ("\"a \"\"b\"\"\"", "a \"b\""),
        ("cafe\u{301}", "café"),
    ];
    let different = [
        ("Oak", "oak"),
        ("aGVsbG8=", "agvsbg8="),
        ("@Handle", "@handle"),
        ("P@ssword", "p@ssword"),
        ("Package@1.2", "package@1.2"),
        ("Meet me@example.org", "meet me@example.org"),
        ("https://me@example.org/A", "https://me@example.org/a"),
        ("a  b", "a b"),
        ("5\"", "5"),
        ("O'Brien", "OBrien"),
        ("ﬁ", "fi"),
        (" ", " "),
        ("\"\"", "\"\""),
    ];
    for (pairs, is_same) in [(&same[..], true), (&different[..], false)] {
        for (ours, theirs) in pairs.iter().flat_map(|&(a, b)| [(a, b), (b, a)]) {
            let found = common(&party, party.request_text([ours]).unwrap(), &[theirs]);
            assert_eq!(found, Vec::from_iter(is_same.then_some(ours)), "{ours:?}, {theirs:?}");
        }
    }
}

#[test]
fn the_request_names_the_rule_and_one_of_bytes_is_exact() {
    let party = Party::new(&on_cpu()).unwrap();
    let (ours, theirs) = (["", "elm", " ", "A@b.org", "a@B.org"], ["a@b.org", " ", "elm"]);
    let (exact, text) = (party.request(&Column::from_iter(ours)), party.request_text(ours));
    let (exact, (request, mut secret)) = (exact.unwrap(), text.unwrap());
    assert_eq!((exact.0[13], Rule::of_request(&exact.0).unwrap()), (1, Rule::Exact));
    assert_eq!((request[13], Rule::of_request(&request).unwrap()), (2, Rule::Text));
    assert_eq!(common(&party, exact, &theirs), ["elm", " "]);

    let response = party.respond(&Column::from_iter(theirs), &request, Reveal::Items).unwrap();
    let found = party.finish(&mut secret, &response).unwrap();
    assert_eq!((secret.size(), found.responder_size()), (2, 2));
    assert_eq!(found.indices().unwrap(), [1, 3]);

    let unknown = edited(&request, |content| content[HEADER_LEN + 8] = 2);
    assert_refused(party.respond(&numbers(0..1), &unknown, Reveal::Items), "unknown rule");
    let error = party.respond(&numbers(127..129), &request, Reveal::Items).unwrap_err();
    assert!(error.to_string().contains("item 2 of the set is not UTF-8"), "{error}");
}

#[test]
fn no_order_survives_in_what_must_hide_it_and_no_value_is_sent_twice() {
    let (party, set) = (Party::new(&on_cpu()).unwrap(), numbers(0..50));
    let requests = [(); 2].map(|()| party.request(&set).unwrap().0);
    let [items, size] =
        [Reveal::Items, Reveal::Size].map(|it| party.respond(&set, &requests[0], it).unwrap());
    let is_sorted = |part: &[u8], len| part.chunks(len).is_sorted_by_key(|it| &it[len % 2..]);
    assert!(is_sorted(parts(&items)[2], 33) && is_sorted(parts(&size)[2], 33));
    assert!(is_sorted(parts(&size)[1], 16) && !is_sorted(parts(&items)[1], 16));

    let sent = [parts(&requests[0])[0], parts(&requests[1])[0], parts(&items)[2], parts(&size)[2]];
    assert_eq!(sent.iter().flat_map(|part| part.chunks(33)).collect::<BTreeSet<_>>().len(), 200);
}

#[test]
fn a_point_off_the_curve_is_refused_and_the_secret_works_once() {
    // No point of P-256 has x = 1.
    let off_curve: [u8; 33] = std::array::from_fn(|at| 2 * u8::from(at == 0) + u8::from(at == 32));
    let ending_in = |message: &[u8], point: [u8; 33]| {
        edited(message, |content| *content.last_chunk_mut().unwrap() = point)
    };
    for engine in tiers() {
        let (party, set) = (Party::new(&engine).unwrap(), numbers(0..3));
        let (request, mut secret) = party.request(&set).unwrap();
        let response = party.respond(&set, &request, Reveal::Items).unwrap();
        for point in [off_curve, [0; 33], [4; 33], [0xff; 33]] {
            let bad = ending_in(&request, point);
            assert_refused(party.respond(&set, &bad, Reveal::Items), "item 3 of the request");
            let bad = ending_in(&response, point);
            assert_refused(party.finish(&mut secret, &bad), "item 3 of the response");
        }
        assert_eq!(party.finish(&mut secret, &response).unwrap().size(), 3);
        assert_refused(party.finish(&mut secret, &response), "used up");
        assert_refused(secret.danger_to_bytes(), "used up");
    }
}

#[test]
fn every_damaged_or_shortened_message_is_refused() {
    let (party, set) = (Party::new(&on_cpu()).unwrap(), numbers(0..2));
    let (request, mut secret) = party.request(&set).unwrap();
    let response = party.respond(&set, &request, Reveal::Items).unwrap();
    for at in 0..response.len() {
        let mut flipped = response.clone();
        flipped[at] ^= 0x40;
        let resealed = edited(&response, |content| content.truncate(at.min(content.len() - 1)));
        for bad in [&flipped, &response[..at], &resealed] {
            assert_refused(party.finish(&mut secret, bad), "response");
        }
    }
    let newer = edited(&request, |content| content[13] = 3);
    assert_refused(party.respond(&set, &newer, Reveal::Items), "needs a newer Warpseal");
    let kept = secret.danger_to_bytes().unwrap();
    let astray = edited(&kept, |content| content[HEADER_LEN + 8 + 32 + 8] = 2);
    assert_refused(Secret::from_bytes(&astray), "malformed");
}
