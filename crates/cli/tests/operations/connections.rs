//! What a PostgreSQL URL means, beside `psql`. A connection to 0.0.0.0 stays on loopback, but does
//! not count as doing so, and stands for one to another host.

use std::fs::Permissions;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use crate::support::services::{PgBouncer, Postgres, free_port};
use crate::support::{Ran, Site, program};

const PASSWORD: &str = "hunter2";

/// Each user but the first is let in one way only.
const ACCESS: &str = "local all all trust\n\
    host all warpseal all trust\n\
    hostssl all tls all scram-sha-256\n\
    hostnossl all plain all scram-sha-256\n\
    hostssl all clear all password\n\
    hostssl all client all cert\n";

enum Due {
    Connects,
    /// Both refuse, and Warpseal with these words.
    Refused(&'static str),
    /// Only Warpseal refuses.
    Stricter(&'static str),
}
use Due::{Connects, Refused, Stricter};

struct Bench {
    site: Site,
    database: Postgres,
}

impl Bench {
    fn new() -> Self {
        let mut database = Postgres::new();
        let site = Site::new(&format!("--store {}", database.url()));
        let users = ["tls", "plain", "clear", "client"]
            .map(|user| format!("CREATE USER {user} SUPERUSER PASSWORD '{PASSWORD}'"));
        database.client("psql", &["-Xc", &users.join("; ")]);
        database.restart_with(&[("pg_hba.conf", &ACCESS.replace(" cert", " reject"))]);
        Self { site, database }
    }

    /// Makes `NAME.key` and `NAME.crt`. Without extensions, an issued one is of X.509 version 1.
    fn certify(&self, name: &str, subject: &str, issuer: Option<&str>, extensions: &str) {
        let new = format!(
            "req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key -subj /CN={subject}"
        );
        let Some(issuer) = issuer else {
            return drop(self.site.openssl(&format!("{new} -x509 -out {name}.crt")));
        };
        self.site.openssl(&format!("{new} -out request"));
        self.site.write("extensions", extensions);
        let file = if extensions.is_empty() { "" } else { "-extfile extensions" };
        let by = format!("-CA {issuer}.crt -CAkey {issuer}.key");
        self.site.openssl(&format!("x509 -req -in request {by} -sha384 -out {name}.crt {file}"));
    }

    /// Has the server show this chain, whose first certificate is its own.
    fn present(&mut self, chain: &[&str]) {
        let text = |name: &str, ending: &str| self.site.text(&format!("{name}.{ending}"));
        self.database.restart_with(&[
            ("server.crt", &chain.iter().map(|name| text(name, "crt")).collect::<String>()),
            ("server.key", &text(chain[0], "key")),
            ("ca.crt", &text("ca", "crt")),
            ("pg_hba.conf", ACCESS),
            ("postgresql.auto.conf", "ssl = on\nssl_ca_file = 'ca.crt'\n"),
        ]);
    }

    /// A case is variables, and then `USER@HOST?QUERY`.
    #[track_caller]
    fn check(&self, cases: &[(&str, Due)]) {
        for (case, due) in cases {
            let (variables, place) = case.rsplit_once(' ').unwrap_or(("", case));
            let url = format!("postgres://{}", place.replace(":@", &format!(":{PASSWORD}@")));
            let run = |program: &str, arguments: &[&str]| {
                let mut command = self.site.command(program, arguments.iter().copied());
                command.env("PGPORT", self.database.port.to_string()).env("PGDATABASE", "postgres");
                command.env("WARPSEAL_STORE_URL", &url).env("WARPSEAL_LOG", "trace");
                command.envs(variables.split(' ').filter_map(|it| it.split_once('=')));
                Ran::of(command)
            };
            let theirs = run("psql", &["-Xwc", "SELECT 1", &url]);
            let ours = run(&program(), &["key", "list", "--data", "data"]);
            assert_eq!(theirs.code == 0, !matches!(due, Refused(_)), "{case}: {theirs:?}");
            let is_as_due = match due {
                Connects => ours.code == 0,
                Refused(cause) | Stricter(cause) => ours.code == 2 && ours.err.contains(cause),
            };
            assert!(is_as_due && !ours.err.contains("hunter"), "{case}: {ours:?}");
        }
    }
}

#[test]
fn without_tls_only_loopback_and_sockets_connect_unless_the_url_says_so() {
    let bench = Bench::new();
    let (socket, closed) = (bench.database.socket_folder().display().to_string(), free_port());
    bench.site.write(
        "passwords",
        format!("# a note\n*:*:other:*:wrong\nlocalhost:*:*:pl\\ain:{PASSWORD}\r\n"),
    );
    std::fs::set_permissions(bench.site.path("passwords"), Permissions::from_mode(0o600)).unwrap();
    bench.check(&[
        ("plain:@127.0.0.1", Connects),
        ("plain@localhost?passfile=passwords&keepalives_idle=30&connect_timeout=0", Connects),
        ("plain@127.0.0.1?passfile=passwords", Refused("password")),
        ("PGPASSWORD=hunter2 PGHOST=127.0.0.1 PGUSER=plain /", Connects),
        ("plain:hunter3@127.0.0.1", Refused("password authentication failed")),
        ("plain:hunter2/x@127.0.0.1", Refused("%2F")),
        ("plain:hunter2", Refused("port")),
        (&format!("plain@?host={socket}&sslmode=verify-full"), Connects),
        (&format!("plain@{}", socket.replace('/', "%2F")), Connects),
        (&format!("plain:@127.0.0.1:{closed},127.0.0.1:{}", bench.database.port), Connects),
        ("plain:@db.test?hostaddr=127.0.0.1", Connects),
        ("plain:@0.0.0.0", Stricter("verify-full unless the URL says otherwise")),
        ("plain:@localhost?hostaddr=0.0.0.0", Stricter("does not offer TLS")),
        ("PGSSLMODE=disable plain:@0.0.0.0", Stricter("PGSSLMODE")),
        ("plain:@0.0.0.0?sslmode=disable", Connects),
        ("plain:@0.0.0.0?sslmode=prefer", Connects),
        ("plain:@127.0.0.1?sslmode=require", Refused("does not offer TLS")),
        ("plain:@127.0.0.1?ssl=true", Refused("does not offer TLS")),
        ("PGSSLMODE=require plain:@127.0.0.1", Refused("does not offer TLS")),
        ("PGSSLMODE=verify_full plain:@127.0.0.1", Refused("PGSSLMODE")),
        ("plain:@127.0.0.1?sslmode=", Refused("sslmode")),
        ("plain:@127.0.0.1?sslmod=require", Refused("\"sslmod\"")),
        ("plain:@127.0.0.1?channel_binding=require", Refused("channel binding")),
        ("plain:@127.0.0.1?gssencmode=require", Refused("gssencmode")),
        ("plain:@127.0.0.1?target_session_attrs=standby", Refused("target_session_attrs")),
        ("plain:@127.0.0.1?sslpassword=hunter2", Connects),
        ("PGSSLCRL=list plain:@127.0.0.1", Stricter("PGSSLCRL")),
        (
            "plain:@127.0.0.1?target_session_attrs=read-write&options=-cdefault_transaction_read_only%3Don",
            Refused("read-only"),
        ),
    ]);
}

#[test]
fn each_sslmode_checks_what_libpq_checks() {
    let mut bench = Bench::new();
    bench.certify("ca", "authority", None, "");
    bench.certify("other", "authority", None, "");
    let names = "subjectAltName = DNS:*.db.test, IP:127.0.0.1, IP:::1";
    bench.certify("server", "common.test", Some("ca"), names);
    bench.certify("client", "client", Some("ca"), "");
    bench.site.openssl("pkcs8 -topk8 -in client.key -passout pass:hunter2 -out locked.key");
    bench.present(&["server"]);
    let full = |host: &str| {
        format!("tls:@{host}?hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert=ca.crt")
    };
    let client = "client@127.0.0.1?sslcert=client.crt&sslkey";
    bench.check(&[
        ("tls:@127.0.0.1", Connects),
        ("plain:@127.0.0.1", Connects),
        ("tls:@127.0.0.1?sslmode=allow", Connects),
        ("tls:@127.0.0.1?sslmode=disable", Refused("pg_hba.conf")),
        ("plain:@127.0.0.1?sslmode=require", Refused("pg_hba.conf")),
        ("tls:@0.0.0.0?sslmode=require", Connects),
        ("tls:@127.0.0.1?sslmode=require&sslrootcert=other.crt", Refused("no authority")),
        ("tls:@127.0.0.1?sslmode=require&sslrootcert=absent", Stricter("absent as sslrootcert")),
        ("tls:@127.0.0.1?sslmode=verify-full", Refused("needs sslrootcert")),
        ("tls:@a.test?hostaddr=127.0.0.1&sslmode=verify-ca&sslrootcert=ca.crt", Connects),
        (&full("127.0.0.1"), Connects),
        (&full("A.db.test"), Connects),
        (&full("a.b.db.test"), Refused("not for the name")),
        (&full("common.test"), Refused("not for the name")),
        (&full(""), Refused("needs a host")),
        ("tls:@a.db.test?hostaddr=0.0.0.0", Stricter("no authority")),
        ("tls:@a.db.test?hostaddr=0.0.0.0&sslrootcert=ca.crt", Connects),
        ("tls:@0.0.0.0?sslrootcert=ca.crt", Stricter("not for the name")),
        // The variable makes it one of the system's authorities.
        ("SSL_CERT_FILE=ca.crt tls:@a.db.test?hostaddr=0.0.0.0", Connects),
        (
            "SSL_CERT_FILE=ca.crt tls:@127.0.0.1?sslmode=verify-full&sslrootcert=other.crt",
            Refused("no authority"),
        ),
        ("tls:@127.0.0.1?channel_binding=require", Connects),
        ("tls:@127.0.0.1?channel_binding=require&ssl_max_protocol_version=TLSv1.2", Connects),
        ("clear:@127.0.0.1", Connects),
        ("clear:@127.0.0.1?channel_binding=require", Refused("channel binding")),
        ("warpseal@127.0.0.1?channel_binding=require", Refused("channel binding")),
        ("client@127.0.0.1", Refused("client certificate")),
        (&format!("{client}=client.key"), Connects),
        (&format!("{client}=locked.key&sslpassword=hunter2"), Connects),
        (&format!("{client}=locked.key&sslpassword=hunter3"), Refused("sslpassword")),
    ]);
    match TcpListener::bind("[::1]:0") {
        Ok(_) => bench.check(&[("tls:@[::1]?sslmode=verify-full&sslrootcert=ca.crt", Connects)]),
        Err(_) => warpseal_testkit::skip("this machine has no IPv6 loopback"),
    }
    std::fs::create_dir_all(bench.site.path("home/.postgresql")).unwrap();
    bench.site.write("home/.postgresql/root.crt", bench.site.text("other.crt"));
    bench.check(&[("tls:@127.0.0.1?sslmode=require", Refused("no authority"))]);
}

#[test]
fn the_certificates_of_postgresqls_manual_are_verified() {
    let mut bench = Bench::new();
    bench.certify("ca", "authority", None, "");
    bench.certify("other", "authority", None, "");
    let constrained = "basicConstraints = CA:true\nnameConstraints = permitted;DNS:db.test";
    bench.certify("middle", "middle", Some("ca"), constrained);
    bench.certify("first", "db.test", Some("middle"), "");
    bench.certify("outside", "other.test", Some("middle"), "");
    bench.certify("forged", "db.test", Some("first"), "");
    bench.certify("own", "db.test", None, "");
    bench.certify("twin", "db.test", None, "");
    let full = |host: &str, root: &str| {
        format!("tls:@{host}?hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert={root}.crt")
    };
    bench.present(&["first", "middle"]);
    bench.check(&[
        (&full("db.test", "ca"), Connects),
        (&(full("db.test", "ca") + "&ssl_max_protocol_version=TLSv1.2"), Connects),
        (&full("a.db.test", "ca"), Refused("not for the name")),
        (&full("db.test", "other"), Refused("no authority")),
        (&full("db.test", "middle"), Refused("no authority")),
        ("tls:@127.0.0.1?sslmode=require&channel_binding=require", Connects),
    ]);
    bench.present(&["outside", "middle"]);
    bench.check(&[(&full("other.test", "ca"), Refused("NameConstraint"))]);
    bench.present(&["forged", "first", "middle"]);
    bench.check(&[(&full("db.test", "ca"), Refused("certificate"))]);
    bench.present(&["own"]);
    bench.check(&[
        (&full("db.test", "own"), Connects),
        (&full("db.test", "twin"), Refused("no authority")),
        (&full("other.test", "own"), Refused("not for the name")),
    ]);
}

#[test]
fn a_store_works_through_pgbouncer_and_past_a_standby() {
    let (database, mut standby) = (Postgres::new(), Postgres::new());
    standby.demote();
    let mut site = Site::new(&format!("--store {}", database.url()));
    let pool = PgBouncer::start(&database);
    let both = format!("127.0.0.1:{},127.0.0.1:{}", standby.port, database.port);
    for (index, hosts) in [format!("127.0.0.1:{}", pool.port), both].iter().enumerate() {
        let url = format!("postgres://warpseal:pooled@{hosts}/postgres");
        site.environment.push(("WARPSEAL_STORE_URL", url));
        let node = site.serve();
        site.run(&format!("key create key-{index} --server {}", node.address)).ok();
        site.run("master-key rotate --data data").ok();
        site.run(&format!(
            "sign --key key-{index} data/warpseal.toml -o - --server {}",
            node.address
        ))
        .ok();
    }
}

#[test]
fn no_message_has_the_password_of_a_url_in_the_wrong_place() {
    let mut site = Site::new("");
    for url in ["postgres://u:hunter2@127.0.0.1:1", "https://127.0.0.1:1/d?password=hunter2"] {
        for command in [
            "init URL",
            "init other URL",
            "key list --data URL",
            "key list --config URL",
            "key list --server URL",
            "serve --data data --http URL",
            "serve --data data --listen=URL",
            "restore URL --data data",
            "URL",
        ] {
            let error = site.run(&command.replace("URL", url)).refused("error");
            assert!(!error.contains("hunter"), "{error}");
        }
        for name in ["WARPSEAL_SERVER_HTTP", "WARPSEAL_SERVER_NODE", "WARPSEAL_STORE_MASTER_KEY"] {
            site.environment = vec![(name, url.into())];
            let error = site.run("serve --data data --listen 127.0.0.1:0 --stop-with-stdin");
            assert!(!error.refused("error").contains("hunter"), "{name}");
        }
        site.environment.clear();
    }
}
