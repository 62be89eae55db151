use warpseal_client::{
    Address, Batch, Client, Code, Column, Config, Error, Hash, Inputs, KeyName, Keys, Scheme,
};
use warpseal_server::Settings;
use warpseal_wire::{FrameType, HEADER_LEN};

use crate::{
    Raw, SCHEME, TOKEN, config, connect, digests, frame, header, identity, loopback, refusal,
    settings, sign, start, try_start,
};

#[test]
fn nothing_is_served_without_a_valid_token() {
    let server = start(settings());
    for token in ["", "wrong", &TOKEN[1..], &format!("{TOKEN} ")] {
        let refusal = refusal(Client::connect(&config(&server).token(token)));
        assert!(refusal.code == Code::Unauthenticated && !refusal.message.contains("first"));
    }
    let (mut get_key, mut wrong_then_sign) = (Vec::new(), Vec::new());
    warpseal_wire::encode_get_key(&mut get_key, 7, &KeyName::new("one"));
    warpseal_wire::encode_hello(&mut wrong_then_sign, 7, "wrong");
    wrong_then_sign.extend(frame(8, &sign(1)));
    for first in [frame(7, &sign(1)), get_key, wrong_then_sign, header(1, 4097, 7)] {
        let raw = &mut Raw::open(&server);
        assert_eq!(raw.send(&first).refusal(), (7, Code::Unauthenticated));
        assert!(raw.is_closed());
    }
}

#[test]
fn a_bad_header_is_refused_before_any_body_and_ends_the_connection() {
    let server = start(settings());
    for (bytes, due) in [
        (b"GET / HTTP/1.1\r\n".to_vec(), (0, Code::Malformed)),
        (b"WS\x02".to_vec(), (0, Code::UnsupportedVersion)),
        (header(2, u32::MAX, 9), (9, Code::TooLarge)),
        (header(2, (16 << 20) + 1, 9), (9, Code::TooLarge)),
    ] {
        let raw = &mut Raw::greeted(&server);
        assert_eq!(raw.send(&bytes).refusal(), due);
        assert!(raw.is_closed());
    }
}

#[test]
fn a_bad_request_is_refused_and_the_connection_lives_on() {
    let server = start(settings());
    let raw = &mut Raw::greeted(&server);
    let cut_short = [header(2, 40, 3), frame(3, &sign(1))[HEADER_LEN..][..40].to_vec()].concat();
    let with_key = |key: KeyName| frame(3, &Batch::sign(SCHEME, &key, digests(1)));
    let empty_messages = Inputs::messages(Hash::Sha256, vec![[0; 0]; 65_537]);
    for (bytes, code) in [
        (cut_short, Code::Malformed),
        (header(2, 0, 3), Code::Malformed),
        (header(77, 0, 3), Code::Unsupported),
        (header(1, 0, 3), Code::InvalidRequest),
        (with_key("absent".into()), Code::UnknownKey),
        (with_key(KeyName::new("one").with_version(2)), Code::UnknownKey),
        (with_key("public".into()), Code::InvalidRequest),
        (
            frame(3, &Batch::sign(SCHEME, Keys::indexed(["one"], [1]), digests(1))),
            Code::InvalidRequest,
        ),
        (
            frame(3, &Batch::sign(SCHEME, Keys::per_item(vec![[1; 32]]), digests(1))),
            Code::Unsupported,
        ),
        (frame(3, &Batch::sign(SCHEME, Keys::one("one"), empty_messages)), Code::TooLarge),
    ] {
        assert_eq!(raw.send(&bytes).refusal(), (3, code));
    }
    // A frame may also come a byte at a time.
    raw.0.set_nodelay(true).unwrap();
    frame(4, &sign(1)).iter().for_each(|byte| _ = raw.send(&[*byte]));
    assert_eq!(raw.frame().0.frame_type, FrameType::RESULTS);
}

#[test]
fn the_client_sends_no_private_key_and_nothing_too_large() {
    let server = start(settings());
    let client = &mut connect(&server);
    let own_keys = Batch::sign(SCHEME, Keys::per_item(vec![[1; 32]]), digests(1));
    assert!(matches!(client.run(&own_keys), Err(Error::Usage(_))));
    assert_eq!(refusal(client.run(&sign(65_537))).code, Code::TooLarge);
    assert!(client.run(&sign(1)).unwrap().results.all_ok());
}

#[test]
fn a_mismatch_of_transport_or_certificate_is_named() {
    let (certificate, tls) = identity();
    let server = start(Settings {
        listen: vec![loopback(), "tls://127.0.0.1:0".parse().unwrap()],
        tls: Some(tls),
        ..settings()
    });
    let [Address::Tcp(host, plain), Address::Tls(_, secure)] = server.addresses() else { panic!() };
    for (address, trusted, cause) in [
        (Address::Tls(host.clone(), *plain), &certificate, "does not use TLS"),
        (Address::Tcp(host.clone(), *secure), &certificate, "uses TLS"),
        (Address::Tls(host.clone(), *secure), &identity().0, "certificate"),
    ] {
        let error =
            Client::connect(&Config::new(address).token(TOKEN).trust(&**trusted)).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

/// Each is refused before any socket is made.
#[test]
fn plain_tcp_and_development_stay_on_loopback() {
    let anywhere = |scheme| vec![format!("{scheme}://0.0.0.0:0").parse().unwrap()];
    for (settings, cause) in [
        (Settings { listen: anywhere("tcp"), ..settings() }, "use tls://"),
        (
            Settings {
                listen: anywhere("tls"),
                tls: Some(identity().1),
                loopback_only: true,
                ..settings()
            },
            "loopback only",
        ),
        (Settings { listen: anywhere("tls"), ..settings() }, "--tls-cert"),
    ] {
        let error =
            try_start(warpseal::Config::default().backend(warpseal::Backend::Cpu), settings)
                .err()
                .unwrap();
        assert!(error.to_string().contains(cause), "{error}");
    }
    let error = Client::connect(&Config::new(anywhere("tcp").remove(0))).unwrap_err();
    assert!(matches!(error, Error::Usage(why) if why.contains("not loopback")));
}

#[test]
fn a_key_serves_only_its_purpose() {
    let server = start(settings());
    let (client, peer) =
        (&mut connect(&server), [crate::key(4).public_key().as_bytes()].iter().collect::<Column>());
    let agree = |keys: Keys| Batch::agree(Scheme::EcdhP256, keys, peer.clone());
    assert!(client.run(&agree(Keys::one("exchange"))).unwrap().results.all_ok());
    for batch in [
        agree(Keys::one("one")),
        agree(Keys::indexed(["exchange", "one"], [1])),
        Batch::sign(SCHEME, Keys::one("exchange"), digests(1)),
        Batch::sign(SCHEME, Keys::indexed(["one", "exchange"], [1]), digests(1)),
    ] {
        assert_eq!(refusal(client.run(&batch)).code, Code::Forbidden);
    }
    // Nor does naming the scheme of the key's purpose help another operation.
    let crossed = [
        Batch::agree(SCHEME, Keys::one("one"), peer.clone()),
        Batch::sign(Scheme::EcdhP256, Keys::one("exchange"), digests(1)),
    ];
    assert!(crossed.iter().all(|batch| refusal(client.run(batch)).code == Code::Forbidden));
}

#[test]
fn an_sm2_key_has_one_of_three_purposes() {
    let server = start(settings());
    let (client, text) = (&mut connect(&server), || Column::from(vec![[1; 99]]));
    let message = || warpseal_client::Inputs::messages(warpseal_client::Hash::Sm3, text());
    for name in ["sm2", "sm2-agree", "sm2-decrypt"] {
        for (batch, holder) in [
            (Batch::sign(Scheme::Sm2, Keys::one(name), message()), "sm2"),
            (Batch::verify(Scheme::Sm2, Keys::one(name), message(), text()), "sm2"),
            (Batch::agree(Scheme::EcdhSm2, Keys::one(name), text()), "sm2-agree"),
            (Batch::encrypt(Scheme::Sm2, Keys::one(name), text()), "sm2-decrypt"),
            (Batch::decrypt(Scheme::Sm2, Keys::one(name), text()), "sm2-decrypt"),
        ] {
            match client.run(&batch) {
                outcome if name == holder => assert_eq!(outcome.unwrap().results.len(), 1),
                outcome => assert_eq!(refusal(outcome).code, Code::Forbidden),
            }
        }
    }
}
