//! The commands that manage a store: through a server with a token, or directly with the master key.

mod audit;
mod backup;
mod init;
mod keys;
mod master_key;
mod migrate;
mod question;
mod review;
mod roles;
mod tenants;
mod upkeep;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::Serialize;
use warpseal_client::{Admin, Client, Error, Page, Paging};
use warpseal_server::FIRST_TENANT;
use warpseal_wire::HEADER_LEN;

pub use self::audit::Audit;
pub use self::backup::{Backup, Restore};
pub use self::init::Init;
pub use self::keys::Keys;
pub use self::master_key::MasterKey;
pub use self::migrate::Migrate;
pub use self::review::Review;
pub use self::roles::{Roles, SecretIds};
pub use self::tenants::{Tenants, Tokens};
use crate::config::ConfigChoice;
use crate::runner::ServerChoice;
use crate::serve::USUAL_ADDRESS;
use crate::{Outcome, note, say};

/// Where an act is done, and how its answer is shown.
#[derive(Args)]
#[command(next_help_heading = "Without a server, by the master key")]
pub struct Access {
    #[command(flatten)]
    config: ConfigChoice,
    #[command(flatten)]
    server: ServerChoice,
    /// Print JSON, one object a line
    #[arg(long, global = true, help_heading = "Options")]
    json: bool,
}

#[derive(Args)]
pub struct Listing {
    /// Print one page of at most so many, up to 1000 [default: all]
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
    /// Begin after this name or id
    #[arg(long, value_name = "NAME")]
    after: Option<String>,
}

impl Access {
    /// Runs `work` on the store. `tenant` is whose keys it reaches, which on a server the token says.
    fn run<T>(
        &self,
        tenant: Option<&str>,
        work: impl FnOnce(&mut Admin) -> Result<T>,
    ) -> Result<T> {
        if !self.config.is_given() {
            ensure!(
                tenant.is_none(),
                "--tenant goes with --data; on a server, the token has a tenant"
            );
            return work(&mut connect(&self.server)?.admin());
        }
        ensure!(self.server.server.is_none(), "give --server or --data, not both");
        let values = self.config.read()?;
        let control = values.local_control(values.open_store()?)?;
        let done = work(&mut Admin::through(&mut |act| {
            let answer = control.administer(tenant.unwrap_or(FIRST_TENANT), act);
            let mut frame = Vec::new();
            answer.map_err(Error::Refused)?.encode(&mut frame, 0);
            Ok(warpseal::Bytes::from(frame).slice(HEADER_LEN..))
        }));
        // No server had a part in it.
        done.map_err(|error| match error.downcast() {
            Ok(Error::Refused(refusal)) => refusal.into(),
            Ok(other) => other.into(),
            Err(other) => other,
        })
    }

    fn show<T: Serialize>(&self, value: &T, text: impl FnOnce(&T) -> String) -> Result<Outcome> {
        say!("{}", if self.json { serde_json::to_string(value)? } else { text(value) })?;
        Ok(Outcome::Done)
    }

    /// Says what was done, which has no result to show.
    fn done(&self, what: &str) -> Result<Outcome> {
        self.show(&serde_json::json!({}), |_| what.into())
    }
}

impl Listing {
    fn each<T>(
        self,
        mut fetch: impl FnMut(Paging) -> Result<Page<T>, Error>,
        mut show: impl FnMut(T) -> Result<Outcome>,
    ) -> Result<Outcome> {
        let mut after = self.after;
        loop {
            let Page { items, next, .. } = fetch(Paging::new(after, self.limit))?;
            items.into_iter().try_for_each(|item| show(item).map(drop))?;
            match next {
                Some(next) if self.limit.is_none() => after = Some(next),
                Some(next) => {
                    note!("there are more: --after={next}");
                    return Ok(Outcome::Done);
                }
                None => return Ok(Outcome::Done),
            }
        }
    }
}

/// The server that was named, or else the usual one.
fn connect(choice: &ServerChoice) -> Result<Client> {
    let address = match &choice.server {
        Some(address) => address.clone(),
        None => std::env::var("WARPSEAL_SERVER")
            .as_deref()
            .unwrap_or(USUAL_ADDRESS)
            .parse()
            .context("WARPSEAL_SERVER")?,
    };
    Ok(Client::connect(&choice.config(address)?)?)
}

/// Seconds since 1970, for people.
fn date(seconds: u64) -> String {
    // The last second of the year 9999, after which there is no such text.
    let time = std::time::Duration::from_secs(seconds.min(253_402_300_799));
    humantime::format_rfc3339_seconds(std::time::UNIX_EPOCH + time).to_string()
}
