//! What someone can do and learn who has the database, the logs and the errors, but no master key.

use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use warpseal::PrivateKey;

use crate::commands::serve_and_aim;
use crate::support::services::Postgres;
use crate::support::{Ran, Site, wait_until};

pub fn sqlite(site: &Site, sql: &str) -> String {
    Ran::of(site.command("sqlite3", ["-cmd", ".timeout 10000", "data/store.db", sql])).ok()
}

/// Each change to the database, a command that would profit from it, and what that must say.
const EDITS: &[(&str, &str, &str)] = &[
    (
        "UPDATE warpseal_keys SET body = replace(body, '\"exportable\":false', '\"exportable\":true')",
        "key export own -o -",
        "the key \"own\" of \"thief\" in warpseal_keys was altered",
    ),
    (
        "UPDATE warpseal_keys SET tenant = 'thief' WHERE name = 'prize'; \
         UPDATE warpseal_key_versions SET tenant = 'thief' WHERE name = 'prize'",
        "key public prize",
        "the key \"prize\" of \"thief\" in warpseal_keys was altered",
    ),
    (
        "DELETE FROM warpseal_key_versions WHERE name = 'open'; \
         UPDATE warpseal_key_versions SET name = 'open' WHERE name = 'own'",
        "key export open -o -",
        "version 1 of the key \"open\"",
    ),
    (
        // The version of an earlier key of that name, which was not exportable.
        "DELETE FROM warpseal_key_versions WHERE name = 'open'; \
         INSERT INTO warpseal_key_versions SELECT * FROM earlier",
        "key export open -o -",
        "version 1 of the key \"open\"",
    ),
    (
        "DELETE FROM warpseal_key_versions WHERE name = 'own' AND version = 2; \
         UPDATE warpseal_key_versions SET version = 2 WHERE name = 'own'",
        "sign --key own data/warpseal.toml -o -",
        "version 2 of the key \"own\"",
    ),
    (
        "UPDATE warpseal_key_versions SET body = replace(body, '\"public\":\"B', '\"public\":\"A')",
        "key public own",
        "in warpseal_key_versions was altered",
    ),
    (
        "UPDATE warpseal_tokens SET body = replace(body, '\"operator\":false', '\"operator\":true')",
        "tenant list",
        "in warpseal_tokens was altered",
    ),
    ("UPDATE warpseal_tokens SET tenant = 'default'", "key list", "in warpseal_tokens was altered"),
    (
        "UPDATE warpseal_tenants SET body = replace(body, '1000', '9000')",
        "key list",
        "the tenant \"thief\" in warpseal_tenants was altered",
    ),
];

const TABLES: [&str; 4] = ["keys", "key_versions", "tokens", "tenants"];

fn no_edit_grants_anything(mut site: Site, sql: impl Fn(&Site, &str)) {
    let local = |arguments: &str| site.run(&format!("{arguments} --data data")).ok();
    local("key create prize");
    local("tenant create thief --quota 1000");
    ["create own", "rotate own", "create open", "update open --deletable"]
        .into_iter()
        .for_each(|act| drop(local(&format!("key {act} --tenant thief"))));
    sql(&site, "CREATE TABLE earlier AS SELECT * FROM warpseal_key_versions WHERE name = 'open'");
    local("key delete open --tenant thief");
    local("key create open --exportable --tenant thief");
    site.token = local("token create --tenant thief --allow all").trim().into();
    let each = |sql: &str| TABLES.map(|table| sql.replace('@', table)).join("; ");
    sql(&site, &each("CREATE TABLE saved_@ AS SELECT * FROM warpseal_@"));

    for (edit, command, cause) in EDITS {
        sql(&site, edit);
        let node = site.serve();
        site.run(&format!("{command} --server {}", node.address)).refused(cause);
        sql(&site, &each("DELETE FROM warpseal_@; INSERT INTO warpseal_@ SELECT * FROM saved_@"));
    }
    let node = site.serve();
    site.run(&format!("key export open -o - --server {}", node.address)).ok();
    drop(node);

    let serve = || site.run("serve --data data --listen 127.0.0.1:0 --stop-with-stdin");
    sql(&site, "UPDATE warpseal_head SET body = replace(body, '\"sequence\":', '\"sequence\":1')");
    serve().refused("the store itself in warpseal_head was altered");
    sql(&site, "UPDATE warpseal_head SET version = 99");
    serve().refused("schema has version 99, newer");
}

#[test]
fn write_access_to_sqlite_grants_nothing() {
    no_edit_grants_anything(Site::new(""), |site, sql| drop(sqlite(site, sql)));
}

#[test]
fn write_access_to_postgresql_grants_nothing() {
    let database = Postgres::new();
    let site = Site::new(&format!("--store {}", database.url()));
    no_edit_grants_anything(site, |_, sql| drop(database.client("psql", &["-X", "-c", sql])));
}

#[test]
fn an_old_row_is_found_by_the_log_and_after_a_rotation_no_longer_fits() {
    let mut site = Site::new("");
    let issued = site.local("token create --allow read --json").json();
    let list = format!("key list --token {}", issued["token"].as_str().unwrap());
    sqlite(&site, ".backup before.db");
    site.local(&format!("token revoke {}", issued["id"].as_str().unwrap())).ok();
    let put_back =
        "ATTACH 'before.db' AS old; REPLACE INTO warpseal_tokens SELECT * FROM old.warpseal_tokens";
    sqlite(&site, put_back);
    let ran = site.local("audit verify");
    assert!(ran.code == 1 && ran.out.contains(issued["id"].as_str().unwrap()), "{ran:?}");
    assert!(site.local("audit replay").ok().contains(": revoked"));
    site.local("audit verify").ok();

    site.run("master-key rotate --data data --to file:new.key").ok();
    std::fs::rename(site.path("new.key"), site.path("data/master.key")).unwrap();
    sqlite(&site, put_back);
    let _node = serve_and_aim(&mut site);
    site.run(&list).refused("altered");
}

#[test]
fn no_private_key_or_token_is_in_a_database_a_backup_a_log_or_an_error() {
    let database = Postgres::new();
    for flags in [String::new(), format!("--store {}", database.url())] {
        let mut site = Site::new(&flags);
        site.environment.push(("WARPSEAL_LOG", "trace".into()));
        let mut node = serve_and_aim(&mut site);
        site.run("keygen p256 -o imported.pem").ok();
        site.run("key import imported imported.pem").ok();
        site.run("key create generated --exportable").ok();
        site.run("key export generated -o generated.pem").ok();
        let token = site.run("token create --allow sign").ok().trim().to_owned();
        let sign = format!("sign --key imported data/warpseal.toml -o - --server {}", node.address);
        site.run(&format!("{sign} --token {token}")).ok();
        let errors = [
            "key import imported imported.pem".into(),
            "key import other imported.pem --purpose decrypt".into(),
            "key rotate absent --import imported.pem".into(),
            "key certificate imported imported.pem".into(),
            "restore imported.pem --master-key file:data/master.key".into(),
            format!("key import other imported.pem --token {token}"),
            format!("{sign} --token {token}0"),
            format!("token revoke {token}"),
        ];
        let mut seen: Vec<_> =
            errors.iter().map(|it| site.run(it).refused("error").into_bytes()).collect();
        seen.extend(["backup -o -", "token list --json"].map(|it| site.run(it).ok().into_bytes()));
        seen.push(node.get("/metrics").1.into());
        wait_until(|| {
            node.get("/metrics").1.contains("refusals_total{code=\"unauthenticated\"} 1")
        });
        // After the refusals have reached the log, and with SQLite's own log left in place.
        std::thread::sleep(std::time::Duration::from_millis(1500));
        node.kill();
        seen.extend([database.client("pg_dump", &[]).into(), site.text("server.log").into()]);
        for folder in ["data", "data/audit"] {
            let paths = site.path(folder).read_dir().unwrap().map(|entry| entry.unwrap().path());
            seen.extend(paths.filter(|it| !it.ends_with("master.key")).flat_map(std::fs::read));
        }

        let master = site.text("data/master.key").trim().to_owned();
        let mut secrets = vec![hex::decode(&master).unwrap(), master.into()];
        secrets.extend([&site.token, &token].map(|token| token.as_bytes()[4..].to_vec()));
        for pem in ["imported.pem", "generated.pem"].map(|file| site.text(file)) {
            secrets.push(PrivateKey::parse(pem.as_bytes()).unwrap().danger_secret_bytes().into());
            secrets.push(pem.lines().nth(2).unwrap()[..24].into());
        }
        let appears = |bytes: &[u8]| {
            let texts = (0..3).flat_map(|skip| {
                [BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD]
                    .map(|it| it.encode(&bytes[skip..skip + 18]))
            });
            let forms = texts.chain([hex::encode(bytes), hex::encode_upper(bytes)]).map(Vec::from);
            let mut forms = forms.chain([bytes.into()]);
            forms.any(|form| seen.iter().any(|all| all.windows(form.len()).any(|it| it == form)))
        };
        assert!(!secrets.iter().any(|secret| appears(secret)));
        // The search does find what is there.
        assert!(appears(
            PrivateKey::parse(site.text("imported.pem").as_bytes())
                .unwrap()
                .public_key()
                .as_bytes()
        ));
    }
}
