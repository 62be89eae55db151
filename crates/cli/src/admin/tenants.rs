//! `tenant` and `token`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use warpseal_client::{Grant, NewToken, Tenant, TenantUpdate, Token, TokenUpdate};
use warpseal_server::FIRST_TENANT;
use zeroize::Zeroizing;

use super::{Access, Listing, date};
use crate::files::{Holds, Output};
use crate::{Outcome, note};

#[derive(Args)]
pub struct Tenants {
    #[command(subcommand)]
    act: TenantAct,
    #[command(flatten)]
    access: Access,
}

#[derive(Subcommand)]
enum TenantAct {
    /// Add a tenant
    Create {
        name: String,
        /// The work that each node does for it in a second; a P-256 signature is one unit [default: no limit]
        #[arg(long, value_name = "UNITS")]
        quota: Option<u64>,
    },
    /// Print the tenants
    List(Listing),
    /// Change a tenant's quota
    Update {
        name: String,
        /// Units a second on each node, or 0 for no limit
        #[arg(long, value_name = "UNITS")]
        quota: u64,
    },
    /// Refuse all of a tenant's tokens
    Disable { name: String },
    /// Accept them again
    Enable { name: String },
    /// Remove a tenant that has no keys, and revoke its tokens
    Delete { name: String },
}

#[derive(Args)]
pub struct Tokens {
    #[command(subcommand)]
    act: TokenAct,
    #[command(flatten)]
    access: Access,
}

#[derive(Subcommand)]
enum TokenAct {
    /// Issue a token and print it, this once
    Create {
        /// Whose keys it reaches
        #[arg(long, value_name = "NAME", default_value = FIRST_TENANT)]
        tenant: String,
        /// Rights and their keys, as in sign,verify:pay-*; may be repeated. The rights are sign, verify,
        /// agree, encrypt, decrypt and read, which `use` stands for; and create, import, rotate, update,
        /// delete and export, which `all` adds
        #[arg(long, value_name = "RIGHTS[:KEYS]", required_unless_present_any = ["operator", "reviewer"])]
        allow: Vec<Grant>,
        /// Let it manage tenants, tokens and backups, and so grant itself anything
        #[arg(long)]
        operator: bool,
        /// Let it only list tenants, tokens and roles, and who may use any tenant's keys
        #[arg(long, conflicts_with_all = ["allow", "operator"])]
        reviewer: bool,
        /// How long it lasts, as in 12h or 30d, or never [default: 90d]
        #[arg(long, value_name = "TIME", value_parser = ttl)]
        ttl: Option<u64>,
        /// A note for people
        #[arg(long, value_name = "TEXT")]
        label: Option<String>,
        /// Issue no secret: client certificates with this DNS name or URI stand for the token
        #[arg(long, value_name = "NAME")]
        certificate_name: Option<String>,
        /// Also issue an access key for AWS KMS's clients, and print all as NAME=VALUE lines
        #[arg(long, conflicts_with_all = ["reviewer", "certificate_name"])]
        aws: bool,
        /// Where to write it, with mode 0600 [default: standard output]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Print the tokens' ids and rights
    List(Listing),
    /// Print one token's, or else those of the token in use
    Show { id: Option<String> },
    /// Change a token's grants or lifetime. Its secret and its connections stay
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
    Update {
        id: String,
        /// All its grants from now on, as for `create`; may be repeated
        #[arg(long, group = "change", value_name = "RIGHTS[:KEYS]")]
        allow: Vec<Grant>,
        /// How long it lasts from now, or never
        #[arg(long, group = "change", value_name = "TIME", value_parser = ttl)]
        ttl: Option<u64>,
    },
    /// Revoke a token, on open connections too
    Revoke { id: String },
}

impl Tenants {
    pub fn run(self) -> Result<Outcome> {
        let (Self { act, access }, update) = (self, |name, quota, disabled| {
            let mut update = TenantUpdate::new(name);
            (update.quota, update.disabled) = (quota, disabled);
            update
        });
        let show = |tenant: Tenant| access.show(&tenant, tenant_line);
        access.run(None, |admin| match act {
            TenantAct::Create { name, quota } => show(admin.create_tenant(&name, quota)?),
            TenantAct::List(listing) => listing.each(|paging| admin.list_tenants(paging), show),
            TenantAct::Update { name, quota } => {
                show(admin.update_tenant(update(name, Some(quota), None))?)
            }
            TenantAct::Disable { name } => {
                show(admin.update_tenant(update(name, None, Some(true)))?)
            }
            TenantAct::Enable { name } => {
                show(admin.update_tenant(update(name, None, Some(false)))?)
            }
            TenantAct::Delete { name } => {
                admin.delete_tenant(&name)?;
                access.done(&format!("deleted the tenant {name}"))
            }
        })
    }
}

impl Tokens {
    pub fn run(self) -> Result<Outcome> {
        let Self { act, access } = self;
        let show = |token: Token| access.show(&token, token_line);
        access.run(None, |admin| match act {
            TokenAct::Create {
                tenant,
                allow,
                operator,
                reviewer,
                ttl,
                label,
                certificate_name,
                aws,
                output,
            } => {
                let holds = if certificate_name.is_some() { Holds::Public } else { Holds::Secret };
                let output = Output::create(output.as_deref(), holds)?;
                let mut new = NewToken::new(tenant, allow);
                (new.operator, new.reviewer, new.ttl) = (operator, reviewer, ttl);
                (new.label, new.certificate_name, new.aws) = (label, certificate_name, aws);
                let issued = admin.create_token(new)?;
                match &issued.token {
                    _ if access.json => output.put_line(&serde_json::to_string(&issued)?)?,
                    Some(secret) => {
                        note!("{}", token_line(&issued.description));
                        let id = issued.description.access_key_id.as_ref();
                        output.put_line(&Zeroizing::new(match id.zip(issued.secret_access_key) {
                            Some((id, key)) => format!(
                                "WARPSEAL_TOKEN={}\nAWS_ACCESS_KEY_ID={id}\nAWS_SECRET_ACCESS_KEY={}",
                                secret.expose(),
                                key.expose()
                            ),
                            None => secret.expose().into(),
                        }))?;
                    }
                    None => output.put_line(&token_line(&issued.description))?,
                }
                Ok(Outcome::Done)
            }
            TokenAct::List(listing) => listing.each(|paging| admin.list_tokens(paging), show),
            TokenAct::Show { id } => show(admin.describe_token(id.as_deref())?),
            TokenAct::Update { id, allow, ttl } => {
                let mut update = TokenUpdate::new(id);
                (update.allow, update.ttl) = (Some(allow).filter(|it| !it.is_empty()), ttl);
                show(admin.update_token(update)?)
            }
            TokenAct::Revoke { id } => show(admin.revoke_token(&id)?),
        })
    }
}

pub(super) fn ttl(text: &str) -> Result<u64, String> {
    match humantime::parse_duration(text).map(|time| time.as_secs()) {
        _ if text == "never" => Ok(0),
        Ok(0) => Err("a token lasts at least a second".into()),
        seconds => seconds.map_err(|why| why.to_string()),
    }
}

fn tenant_line(Tenant { name, quota, disabled, .. }: &Tenant) -> String {
    let quota = quota.map_or("no quota".into(), |units| format!("{units} units a second"));
    format!("{name}: {quota}{}", if *disabled { ", DISABLED" } else { "" })
}

fn token_line(token: &Token) -> String {
    let facts = [
        Some(format!("tenant {}", token.tenant)),
        token.operator.then(|| "operator".into()),
        token.reviewer.then(|| "reviewer".into()),
        token.role.as_ref().map(|role| format!("role {role}")),
        token.subject.as_ref().map(|subject| format!("subject {subject:?}")),
        Some(token.allow.join(" ")).filter(|rights| !rights.is_empty()),
        token.certificate_name.as_ref().map(|name| format!("certificate {name}")),
        token.access_key_id.as_ref().map(|id| format!("access key {id}")),
        token.label.as_ref().map(|label| format!("{label:?}")),
        Some(match token.expires {
            _ if token.revoked => "REVOKED".into(),
            Some(end) => format!("until {}", date(end)),
            None => "never expires".into(),
        }),
    ];
    format!("{}: {}", token.id, facts.into_iter().flatten().collect::<Vec<_>>().join("; "))
}
