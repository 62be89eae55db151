use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, SanType};
use warpseal_client::{Client, Code, Config, Error, NewToken};
use warpseal_server::{Settings, Tls};

use crate::stored::{Site, config_as, on_cpu};
use crate::{refusal, settings};

type Authority = CertifiedIssuer<'static, KeyPair>;

const NAME: &str = "spiffe://example.org/payments";

fn authority() -> Authority {
    let mut parameters = CertificateParams::default();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
}

/// A certificate and its key.
fn issue(authority: &Authority, names: &[&str]) -> (String, String) {
    let (uris, hosts): (Vec<_>, Vec<_>) =
        names.iter().map(|it| it.to_string()).partition(|it| it.contains(':'));
    let (mut parameters, key) =
        (CertificateParams::new(hosts).unwrap(), KeyPair::generate().unwrap());
    parameters
        .subject_alt_names
        .extend(uris.into_iter().map(|uri| SanType::URI(uri.try_into().unwrap())));
    (parameters.signed_by(&key, authority).unwrap().pem(), key.serialize_pem())
}

#[test]
fn a_client_certificate_stands_for_a_token_until_that_is_revoked() {
    let (site, trusted) = (Site::new(), authority());
    let (chain, key) = issue(&trusted, &["127.0.0.1"]);
    let tls = Tls::new(
        chain.as_bytes(),
        key.as_bytes(),
        Some(trusted.pem().as_bytes()),
        Default::default(),
    )
    .unwrap();
    let listen = vec![crate::loopback(), "tls://127.0.0.1:0".parse().unwrap()];
    let settings = Settings { listen, tls: Some(tls), ..settings() };
    let node = site.node_with(site.control_settings("node"), on_cpu(), settings);
    let secure = Config::new(node.addresses()[1].clone()).trust(trusted.pem());
    let with = |authority, names: &[&str]| {
        let (chain, key) = issue(authority, names);
        Client::connect(&secure.clone().certificate(chain, key))
    };
    let operator = &mut site.operator(&node);
    operator.admin().create_tenant("payments", None).unwrap();
    let mut bind = |name: &str| {
        let mut new = NewToken::new("payments", ["read".parse().unwrap()]);
        new.certificate_name = Some(name.into());
        operator.admin().create_token(new)
    };
    let (bound, other) = (bind(NAME).unwrap(), bind("other.example").unwrap());
    assert!(bound.token.is_none());
    assert_eq!(refusal(bind(NAME)).code, Code::Conflict);

    let client = &mut with(&trusted, &["unbound.example", NAME]).unwrap();
    assert_eq!(client.admin().describe_token(None).unwrap(), bound.description);
    let by_host = with(&trusted, &["other.example"]).unwrap().admin().describe_token(None);
    assert_eq!(by_host.unwrap(), other.description);
    assert_eq!(refusal(client.run(&crate::sign(1))).code, Code::Forbidden);
    for outcome in [
        with(&trusted, &["unbound.example"]),
        with(&trusted, &[NAME, "other.example"]),
        Client::connect(&secure),
        Client::connect(&config_as(&node, NAME)),
    ] {
        assert_eq!(refusal(outcome).code, Code::Unauthenticated);
    }
    let stranger = authority();
    assert!(matches!(with(&stranger, &[NAME]), Err(Error::Connection(_))));
    Client::connect(&secure.clone().token(&site.operator)).unwrap();

    site.operator(&node).admin().revoke_token(&bound.description.id).unwrap();
    assert_eq!(refusal(client.key("any")).code, Code::Unauthenticated);
    assert_eq!(refusal(with(&trusted, &[NAME])).code, Code::Unauthenticated);
    drop(node);
    assert!(site.records("refusal").iter().any(|it| it["request"] == "connection"));
}
