//! `review`.

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use warpseal_client::{Admin, Error, Holder, Page, Paging};
use warpseal_server::FIRST_TENANT;

use super::{Access, date};
use crate::Outcome;

#[derive(Args)]
pub struct Review {
    /// The keys [default: all of the tenant's]
    #[arg(value_name = "KEY")]
    keys: Vec<String>,
    /// Whose keys
    #[arg(long, value_name = "NAME", default_value = FIRST_TENANT)]
    tenant: String,
    #[command(flatten)]
    access: Access,
}

#[derive(Serialize)]
struct Report<'a> {
    tenant: &'a str,
    key: &'a str,
    holders: Vec<Holder>,
}

impl Review {
    pub fn run(self) -> Result<Outcome> {
        let Self { mut keys, tenant, access } = self;
        access.run(None, |admin: &mut Admin| {
            if keys.is_empty() {
                keys = all(|paging| admin.review_keys(&tenant, paging))?;
            }
            for key in &keys {
                let holders = all(|paging| admin.review_key(&tenant, key, paging))?;
                access.show(&Report { tenant: &tenant, key, holders }, text)?;
            }
            Ok(Outcome::Done)
        })
    }
}

fn all<T>(mut fetch: impl FnMut(Paging) -> Result<Page<T>, Error>) -> Result<Vec<T>, Error> {
    let (mut items, mut after) = (Vec::new(), None);
    loop {
        let page = fetch(Paging::new(after, None))?;
        items.extend(page.items);
        after = page.next;
        if after.is_none() {
            return Ok(items);
        }
    }
}

fn text(Report { tenant, key, holders }: &Report) -> String {
    let line = |it: &Holder| {
        let facts = [
            Some(it.rights.join(",")).filter(|rights| !rights.is_empty()),
            it.operator.then(|| "operator, so can grant itself any right".into()),
            it.certificate_name.as_ref().map(|name| format!("certificate {name}")),
            it.label.as_ref().map(|label| format!("{label:?}")),
            it.expires.map(|end| format!("until {}", date(end))),
        ];
        let facts = Vec::from_iter(facts.into_iter().flatten());
        format!("\n  {} {}: {}", it.kind, it.name, facts.join("; "))
    };
    format!("{tenant}/{key}{}", String::from_iter(holders.iter().map(line)))
}
