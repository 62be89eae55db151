//! Logins across nodes and under load. tests/clients/ has each method with the real programs.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use serde_json::{Value, json};
use warpseal::KeyType;
use warpseal_client::{
    Client, Code, JwtRules, LoginMethod, NewKey, NewRole, NewToken, Paging, SecretIdLimits,
    TokenUpdate,
};
use warpseal_server::{ControlSettings, Server, Settings};

use crate::stored::{Site, connect_as, on_cpu, secret};
use crate::transit::{Http, with_http};
use crate::{refusal, sign, wait_until};

const LOGIN: &str = "POST auth/approle/login";

fn node(site: &Site, name: &str, logins_per_role: usize) -> Server {
    let clearing_time = Duration::from_millis(100);
    let control = ControlSettings { logins_per_role, clearing_time, ..site.control_settings(name) };
    site.node_with(
        control,
        on_cpu(),
        Settings { monitor: Some("127.0.0.1:0".into()), ..with_http() },
    )
}

fn app_role(name: &str, grant: &str) -> NewRole {
    let method = LoginMethod::AppRole(SecretIdLimits::default());
    NewRole::new(name, "default", [grant.parse().unwrap()], method)
}

/// Sets a role, and returns the body of a login under it.
fn credentials(operator: &mut Client, role: NewRole, uses: Option<u64>) -> Value {
    let role = operator.admin().set_role(role).unwrap();
    let issued = operator.admin().create_secret_id(&role.name, SecretIdLimits::new(None, uses));
    json!({"role_id": role.role_id, "secret_id": issued.unwrap().secret_id})
}

#[track_caller]
fn log_in(node: &Server, body: &Value) -> String {
    let (status, reply) = Http::open(node).call(LOGIN, body.clone());
    assert_eq!(status, 200, "{reply}");
    reply["auth"]["client_token"].as_str().unwrap().into()
}

fn as_token(node: &Server, token: &str) -> Http {
    Http { token: token.into(), ..Http::open(node) }
}

fn logins(operator: &mut Client) -> usize {
    let tokens = operator.admin().list_tokens(Paging::default()).unwrap().items;
    tokens.iter().filter(|token| token.role.is_some()).count()
}

fn with_key(site: &Site, node: &Server) -> Client {
    let mut operator = site.operator(node);
    operator.admin().create_key(NewKey::generate("one", KeyType::P256)).unwrap();
    operator
}

#[test]
fn no_use_of_a_secret_id_is_spent_twice_across_nodes() {
    let site = Site::new();
    let nodes = ["a", "b"].map(|name| node(&site, name, 100));
    let body = credentials(&mut site.operator(&nodes[0]), app_role("app", "sign"), Some(5));
    let mut callers = Vec::from_iter((0..24).map(|index| Http::open(&nodes[index % 2])));
    callers.iter_mut().for_each(|http| _ = http.send(LOGIN, body.to_string().as_bytes()));
    let replies = Vec::from_iter(callers.iter_mut().map(Http::reply));
    let (issued, refused): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.0 == 200);
    assert_eq!(issued.len(), 5);
    let due = (400, json!({"errors": ["permission denied: the login is not valid"]}));
    assert!(refused.iter().all(|reply| **reply == due), "{refused:?}");
    for (node, (_, reply)) in nodes.iter().cycle().zip(issued) {
        connect_as(node, reply["auth"]["client_token"].as_str().unwrap());
    }
    assert_eq!(site.records("login").iter().filter(|it| it["outcome"] == "done").count(), 5);
}

#[test]
fn an_open_connection_follows_its_token_and_its_role() {
    let site = Site::new();
    let [first, second] = ["a", "b"].map(|name| node(&site, name, 100));
    let operator = &mut with_key(&site, &first);
    let body = credentials(operator, app_role("app", "sign"), None);
    let (token, issued) = (log_in(&first, &body), site.issue(&first, "default", &["sign"]));
    let mut clients = [&token, &secret(&issued)].map(|token| connect_as(&second, token));
    let mut change = |grant: &str, ttl| {
        operator.admin().set_role(app_role("app", grant)).unwrap();
        let mut update = TokenUpdate::new(&issued.description.id);
        (update.allow, update.ttl) = (Some(vec![grant.parse().unwrap()]), ttl);
        operator.admin().update_token(update).unwrap()
    };
    for (grant, due) in [("verify", Some(Code::Forbidden)), ("sign:one", None)] {
        assert_eq!(change(grant, Some(0)).expires, None);
        as_token(&first, &token).data("POST auth/token/renew-self", json!({"increment": "2h"}));
        for client in &mut clients {
            wait_until(|| client.run(&sign(1)).err().and_then(|error| error.code()) == due);
        }
    }
    change("sign", Some(1));
    wait_until(|| clients[1].run(&sign(1)).is_err_and(|it| it.to_string().contains("expired")));
    let end = change("sign", Some(200_000)).expires.unwrap();
    let series = format!("token=\"{}\"}} {end}", issued.description.id);
    let mut monitor = TcpStream::connect(first.monitor_address().unwrap()).unwrap();
    monitor.write_all(b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n").unwrap();
    assert!(std::io::read_to_string(monitor).unwrap().contains(&series));
    connect_as(&first, &secret(&issued)).run(&sign(1)).unwrap();

    operator.admin().delete_role("app").unwrap();
    wait_until(|| clients[0].run(&sign(1)).is_err());
    Http::open(&first).refused(LOGIN, body, (400, "not valid"));
}

#[test]
fn a_role_has_only_so_many_tokens_and_ended_ones_are_cleared_away() {
    let site = Site::new();
    let node = node(&site, "a", 2);
    let operator = &mut site.operator(&node);
    let [body, other] =
        ["app", "other"].map(|it| credentials(operator, app_role(it, "sign"), None));
    let tokens = [(); 2].map(|()| log_in(&node, &body));
    Http::open(&node).refused(LOGIN, body.clone(), (429, "the role has 2 tokens"));
    log_in(&node, &other);

    as_token(&node, &tokens[0]).data("POST auth/token/revoke-self", Value::Null);
    as_token(&node, &tokens[1]).data("POST auth/token/renew-self", json!({"increment": 1}));
    operator.admin().create_secret_id("app", SecretIdLimits::new(Some(1), None)).unwrap();
    wait_until(|| logins(operator) == 1);
    wait_until(|| {
        operator.admin().list_secret_ids("app", Paging::default()).unwrap().items.len() == 1
    });
    log_in(&node, &body);

    let mut old = NewToken::new("default", ["sign".parse().unwrap()]);
    old.ttl = Some(1);
    let old = operator.admin().create_token(old).unwrap().description;
    let (store, month) = (site.store(), 30 * 24 * 3600);
    let clear = |now| store.write(|it| it.clear_token(&old.id, now)).unwrap();
    assert!(!clear(old.created + month) && clear(old.created + month + 1));
    assert_eq!(refusal(operator.admin().describe_token(Some(&old.id))).code, Code::NotFound);
}

#[test]
fn one_holder_neither_takes_all_of_a_role_nor_fills_the_log_by_renewing() {
    let site = Site::new();
    let node = node(&site, "a", 4);
    let operator = &mut site.operator(&node);
    let [body, other] = [(); 2].map(|()| credentials(operator, app_role("app", "sign"), None));
    let tokens = [(); 3].map(|()| log_in(&node, &body));
    Http::open(&node).refused(LOGIN, body, (429, "its share"));
    log_in(&node, &other);

    let holder = &mut as_token(&node, &tokens[0]);
    (0..20)
        .for_each(|_| drop(holder.data("POST auth/token/renew-self", json!({"increment": "20h"}))));
    assert_eq!(site.records("token.renew").iter().filter(|it| it["outcome"] == "done").count(), 1);
}

#[test]
fn a_flood_under_one_role_and_an_issuer_that_hangs_hold_up_nobody_else() {
    let site = Site::new();
    let node = node(&site, "a", 1000);
    let operator = &mut with_key(&site, &node);
    let [flood, quiet] =
        ["flood", "quiet"].map(|it| credentials(operator, app_role(it, "sign"), None));
    let issuer = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut rules = JwtRules::default();
    (rules.issuer, rules.audiences) = ("issuer".into(), vec!["warpseal".into()]);
    rules.claims.insert("sub".into(), vec!["app".into()]);
    rules.jwks_url = Some(format!("http://{}/", issuer.local_addr().unwrap()));
    let role = NewRole::new("hung", "default", ["sign".parse().unwrap()], LoginMethod::Jwt(rules));
    operator.admin().set_role(role).unwrap();
    let signer = &mut connect_as(&node, &log_in(&node, &quiet));
    signer.run(&sign(1)).unwrap();

    let sent = |body: &Value| {
        let mut http = Http::open(&node);
        http.send(LOGIN, body.to_string().as_bytes());
        http
    };
    let mut hanging =
        Vec::from_iter((0..8).map(|_| sent(&json!({"role": "hung", "jwt": "a.b.c"}))));
    let fetch = issuer.accept().unwrap();
    // While no write can begin, all of the flood either waits or is refused.
    let mut callers = Vec::from_iter((0..300).map(|_| Http::open(&node)));
    let held = site.store().write(|_| {
        callers.iter_mut().for_each(|http| _ = http.send(LOGIN, flood.to_string().as_bytes()));
        wait_until(|| {
            let busy = site.records("refusal").into_iter().filter(|it| it["code"] == "busy");
            busy.map(|it| it["requests"].as_u64().unwrap()).sum::<u64>() == 300 - 256
        });
        signer.run(&sign(1)).unwrap();
        Ok::<_, warpseal_store::Error>(sent(&quiet))
    });
    assert_eq!(held.unwrap().reply().0, 200);
    let statuses = Vec::from_iter(callers.iter_mut().map(|http| http.reply().0));
    assert_eq!([200, 429].map(|due| statuses.iter().filter(|it| **it == due).count()), [256, 44]);
    let done = site.records("login").into_iter().filter(|it| it["outcome"] == "done");
    let place = done.skip(1).position(|it| it["role"] == "quiet").unwrap();
    assert!(place < 128, "it came after {place} of the flood");

    drop(fetch);
    assert!(hanging.iter_mut().all(|http| http.reply().0 == 503));
    issuer.set_nonblocking(true).unwrap();
    assert!(issuer.accept().is_err(), "the logins shared one fetch");
}
