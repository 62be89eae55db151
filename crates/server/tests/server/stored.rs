//! A store in an SQLite file, and nodes on it.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;
use warpseal::{Backend, Engine};
use warpseal_client::{Client, Config, IssuedToken, NewToken, Secret};
use warpseal_server::{
    AuditSettings, Control, ControlSettings, Server, Service, Settings, issue_first_token,
};
use warpseal_store::{Location, MasterKey, MasterSource, Store};

use crate::transit::{Http, with_http};

pub struct Site {
    pub folder: tempfile::TempDir,
    master: MasterKey,
    pub operator: String,
}

impl Site {
    pub fn new() -> Self {
        let (folder, master) = (tempfile::tempdir().unwrap(), MasterKey::generate().unwrap());
        let location = Location::Sqlite(folder.path().join("store.db"));
        let source = MasterSource::Given(master.clone());
        let (_, first) = Store::create(location, source, issue_first_token).unwrap();
        Self { folder, master, operator: secret(&first) }
    }

    pub fn store(&self) -> Store {
        let location = Location::Sqlite(self.folder.path().join("store.db"));
        Store::open(location, MasterSource::Given(self.master.clone())).unwrap()
    }

    pub fn master_key(&self) -> Secret {
        self.master.danger_text().to_owned().into()
    }

    pub fn logs(&self) -> PathBuf {
        self.folder.path().join("audit")
    }

    pub fn control_settings(&self, node: &str) -> ControlSettings {
        let audit = AuditSettings {
            folder: self.logs(),
            node: node.into(),
            per_request: false,
            danger_continue: false,
            file_size: u64::MAX,
            copy_to: None,
        };
        ControlSettings { audit: Some(audit), ..ControlSettings::default() }
    }

    pub fn node(&self, name: &str) -> Server {
        self.node_with(self.control_settings(name), on_cpu(), crate::settings())
    }

    /// A node with Transit, and the operator's connection to it.
    pub fn http_node(&self, name: &str) -> (Server, Http) {
        let node = self.node_with(self.control_settings(name), on_cpu(), with_http());
        let http = Http { token: self.operator.clone(), ..Http::open(&node) };
        (node, http)
    }

    pub fn node_with(
        &self,
        control: ControlSettings,
        engine: warpseal::Config,
        settings: Settings,
    ) -> Server {
        let (control, engine) =
            (Control::start(self.store(), control), Engine::new(engine).unwrap());
        engine.prepare(crate::SCHEME).unwrap();
        Server::start(Service::new(engine, control.unwrap()).unwrap(), settings).unwrap()
    }

    pub fn operator(&self, node: &Server) -> Client {
        connect_as(node, &self.operator)
    }

    pub fn issue(&self, node: &Server, tenant: &str, grants: &[&str]) -> IssuedToken {
        let new = NewToken::new(tenant, grants.iter().map(|grant| grant.parse().unwrap()));
        self.operator(node).admin().create_token(new).unwrap()
    }

    /// A new tenant's client, with every right.
    pub fn tenant(&self, node: &Server, name: &str) -> Client {
        self.operator(node).admin().create_tenant(name, None).unwrap();
        connect_as(node, &secret(&self.issue(node, name, &["all"])))
    }

    pub fn log_files(&self) -> Vec<PathBuf> {
        let paths = self.logs().read_dir().unwrap().map(|entry| entry.unwrap().path());
        let mut paths: Vec<_> = paths.filter(|it| it.extension().unwrap() == "jsonl").collect();
        paths.sort();
        paths
    }

    /// The audit records of this event that are on disk.
    pub fn records(&self, event: &str) -> Vec<Value> {
        let text: String =
            self.log_files().iter().map(|path| std::fs::read_to_string(path).unwrap()).collect();
        let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let records = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
        records.filter(|record| record["event"] == event).collect()
    }
}

pub fn on_cpu() -> warpseal::Config {
    warpseal::Config::default().backend(Backend::Cpu)
}

pub fn secret(issued: &IssuedToken) -> String {
    issued.token.as_ref().unwrap().expose().into()
}

pub fn config_as(node: &Server, token: &str) -> Config {
    Config::new(node.addresses()[0].clone()).token(token).retry_for(Duration::ZERO)
}

pub fn connect_as(node: &Server, token: &str) -> Client {
    Client::connect(&config_as(node, token)).unwrap()
}
