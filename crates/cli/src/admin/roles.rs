//! `role` and `secret-id`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args, Subcommand};
use warpseal::Key;
use warpseal_client::{Grant, JwtRules, LoginMethod, NewRole, Role, SecretId, SecretIdLimits};
use warpseal_server::FIRST_TENANT;

use super::tenants::ttl;
use super::{Access, Listing, date};
use crate::files::{self, Holds, Output};
use crate::{Outcome, note};

#[derive(Args)]
pub struct Roles {
    #[command(subcommand)]
    act: RoleAct,
    #[command(flatten)]
    access: Access,
}

#[derive(Subcommand)]
enum RoleAct {
    /// Add a role, or replace all its settings
    Set(Box<Definition>),
    /// Print the roles
    List(Listing),
    /// Print one role
    Show { name: String },
    /// Remove a role with its secret ids, and revoke its tokens
    Delete { name: String },
}

#[derive(Args)]
#[command(group = ArgGroup::new("method").required(true))]
struct Definition {
    name: String,
    /// Whose keys its tokens reach
    #[arg(long, value_name = "NAME", default_value = FIRST_TENANT)]
    tenant: String,
    /// Rights and their keys, as for `token create`; may be repeated
    #[arg(long, value_name = "RIGHTS[:KEYS]", required_unless_present = "reviewer")]
    allow: Vec<Grant>,
    /// Its tokens can only review, as for `token create`
    #[arg(long, conflicts_with = "allow")]
    reviewer: bool,
    /// How long a token lasts unless it is renewed [default: 1h]
    #[arg(long, value_name = "TIME")]
    ttl: Option<humantime::Duration>,
    /// How long after its login a token ends, renewed or not [default: 24h]
    #[arg(long, value_name = "TIME")]
    max_ttl: Option<humantime::Duration>,

    /// Log in by the role's id and a secret id
    #[arg(long, group = "method", help_heading = "AppRole")]
    approle: bool,
    /// How long a secret id lasts, or never [default: 90d]
    #[arg(long, value_name = "TIME", value_parser = ttl, conflicts_with_all = ["issuer", "certificate_name"], help_heading = "AppRole")]
    secret_id_ttl: Option<u64>,
    /// How many logins a secret id allows [default: any number]
    #[arg(long, value_name = "N", conflicts_with_all = ["issuer", "certificate_name"], help_heading = "AppRole")]
    secret_id_uses: Option<u64>,

    /// Log in by a client certificate with this DNS name or URI; may be repeated. A URI may end in /*
    #[arg(long, group = "method", value_name = "NAME", help_heading = "Client certificates")]
    certificate_name: Vec<String>,

    /// Log in by a JWT that has this iss
    #[arg(long, group = "method", value_name = "TEXT", help_heading = JWT)]
    issuer: Option<String>,
    #[command(flatten)]
    jwt: Jwt,
}

const JWT: &str = "JWT and Kubernetes";

#[derive(Args)]
#[command(next_help_heading = JWT)]
#[group(conflicts_with_all = ["approle", "certificate_name"])]
struct Jwt {
    /// Its aud must have this, or one of several
    #[arg(long, value_name = "TEXT")]
    audience: Vec<String>,
    /// Its sub must be this, or one of several. A * at the end stands for any ending
    #[arg(long, value_name = "TEXT")]
    subject: Vec<String>,
    /// The same for a Kubernetes service account. NAME may be *
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = service_account)]
    service_account: Vec<String>,
    /// A claim that it must have, by name or JSON pointer. Repeat a name to allow several values
    #[arg(long, value_name = "NAME=VALUE", value_parser = claim)]
    claim: Vec<(String, String)>,
    /// The issuer's public keys, as a JWK set or in PEM
    #[arg(long, value_name = "FILE")]
    keys: Option<PathBuf>,
    /// Or else where the nodes fetch its JWK set
    #[arg(long, value_name = "URL")]
    jwks_url: Option<String>,
    /// PEM certificates to trust for that, in place of the system's
    #[arg(long, value_name = "FILE")]
    jwks_ca: Option<PathBuf>,
    /// By how much the issuer's clock may differ, up to 10m [default: 1m]
    #[arg(long, value_name = "TIME")]
    leeway: Option<humantime::Duration>,
}

#[derive(Args)]
pub struct SecretIds {
    #[command(subcommand)]
    act: SecretIdAct,
    #[command(flatten)]
    access: Access,
}

#[derive(Subcommand)]
enum SecretIdAct {
    /// Issue a secret id and print it, this once
    Create {
        role: String,
        /// How long it lasts, within the role's limit [default: that limit]
        #[arg(long, value_name = "TIME", value_parser = ttl)]
        ttl: Option<u64>,
        /// How many logins it allows, within the role's limit [default: that limit]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
        uses: Option<u64>,
        /// Where to write it, with mode 0600 [default: standard output]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Print the accessors of a role's secret ids
    List {
        role: String,
        #[command(flatten)]
        listing: Listing,
    },
    /// Revoke a secret id, and the tokens that it has logged in
    Revoke { role: String, accessor: String },
}

impl Roles {
    pub fn run(self) -> Result<Outcome> {
        let Self { act, access } = self;
        let show = |role: Role| access.show(&role, role_line);
        access.run(None, |admin| match act {
            RoleAct::Set(definition) => show(admin.set_role(definition.into_role()?)?),
            RoleAct::List(listing) => listing.each(|paging| admin.list_roles(paging), show),
            RoleAct::Show { name } => show(admin.describe_role(&name)?),
            RoleAct::Delete { name } => {
                admin.delete_role(&name)?;
                access.done(&format!("deleted the role {name}"))
            }
        })
    }
}

impl SecretIds {
    pub fn run(self) -> Result<Outcome> {
        let Self { act, access } = self;
        access.run(None, |admin| match act {
            SecretIdAct::Create { role, ttl, uses, output } => {
                let output = Output::create(output.as_deref(), Holds::Secret)?;
                let issued = admin.create_secret_id(&role, SecretIdLimits::new(ttl, uses))?;
                match &issued.secret_id {
                    Some(secret) if !access.json => {
                        note!("{}", secret_id_line(&issued));
                        output.put_line(secret.expose())?;
                    }
                    _ => output.put_line(&serde_json::to_string(&issued)?)?,
                }
                Ok(Outcome::Done)
            }
            SecretIdAct::List { role, listing } => listing.each(
                |paging| admin.list_secret_ids(&role, paging),
                |it| access.show(&it, secret_id_line),
            ),
            SecretIdAct::Revoke { role, accessor } => {
                admin.revoke_secret_id(&role, &accessor)?;
                access.done(&format!("revoked the secret id {accessor}"))
            }
        })
    }
}

impl Definition {
    fn into_role(self) -> Result<NewRole> {
        let method = match self.issuer {
            Some(issuer) => LoginMethod::Jwt(self.jwt.into_rules(issuer)?),
            None if self.approle => {
                LoginMethod::AppRole(SecretIdLimits::new(self.secret_id_ttl, self.secret_id_uses))
            }
            None => LoginMethod::Certificate { names: self.certificate_name },
        };
        let mut role = NewRole::new(self.name, self.tenant, self.allow, method);
        role.reviewer = self.reviewer;
        [role.ttl, role.max_ttl] = [self.ttl, self.max_ttl].map(|it| it.map(|it| it.as_secs()));
        Ok(role)
    }
}

impl Jwt {
    fn into_rules(self, issuer: String) -> Result<JwtRules> {
        let mut rules = JwtRules::default();
        (rules.issuer, rules.audiences, rules.jwks_url) = (issuer, self.audience, self.jwks_url);
        let subjects = self.subject.into_iter().chain(self.service_account);
        for (name, value) in subjects.map(|it| ("sub".into(), it)).chain(self.claim) {
            rules.claims.entry(name).or_default().push(value);
        }
        rules.keys = self.keys.as_deref().map(public_text).transpose()?;
        rules.jwks_ca = self.jwks_ca.as_deref().map(public_text).transpose()?;
        rules.leeway = self.leeway.map(|it| it.as_secs());
        Ok(rules)
    }
}

/// A file of public keys or certificates, as text. A private key never leaves this machine.
fn public_text(path: &Path) -> Result<String> {
    let (text, name) = (files::read_text(path)?, path.display());
    let entries = Key::parse_all(text.as_bytes()).with_context(|| name.to_string())?;
    let is_public = entries.iter().all(|entry| entry.key.private_key().is_none());
    ensure!(is_public, "{name} has a private key; give only what is public");
    let is_text = text.contains("-----BEGIN") || text.trim_start().starts_with('{');
    ensure!(is_text, "{name} is neither a JWK set nor PEM");
    Ok(text.to_string())
}

/// As Kubernetes writes it in `sub`.
fn service_account(text: &str) -> Result<String, &'static str> {
    let is_part = |part: &str| !part.is_empty() && !part.contains(['/', ':']);
    match text.split_once(['/', ':']) {
        Some((namespace, name)) if is_part(namespace) && is_part(name) => {
            Ok(format!("system:serviceaccount:{namespace}:{name}"))
        }
        _ => Err("it is written NAMESPACE/NAME"),
    }
}

fn claim(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("it is written NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

fn time(seconds: u64) -> String {
    match seconds {
        1.. if seconds.is_multiple_of(86_400) => format!("{}d", seconds / 86_400),
        _ => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    }
}

fn role_line(role: &Role) -> String {
    let method = match &role.method {
        LoginMethod::AppRole(SecretIdLimits { ttl, uses, .. }) => format!(
            "role id {}; secret ids for {} and {} logins",
            role.role_id,
            ttl.filter(|ttl| *ttl > 0).map_or("ever".into(), time),
            uses.filter(|uses| *uses > 0).map_or("any number of".into(), |uses| uses.to_string()),
        ),
        LoginMethod::Jwt(JwtRules { issuer, audiences, claims, jwks_url, .. }) => {
            let keys = jwks_url.as_deref().unwrap_or("its own keys");
            format!("JWTs of {issuer:?} for {audiences:?} with {claims:?}, under {keys}")
        }
        LoginMethod::Certificate { names } => format!("certificates of {}", names.join(" ")),
        other => other.name().into(),
    };
    let rights = if role.reviewer { "reviewer".into() } else { role.allow.join(" ") };
    let (ttl, most) = (time(role.ttl), time(role.max_ttl));
    format!(
        "{}: tenant {}; {rights}; tokens for {ttl}, up to {most}; {method}",
        role.name, role.tenant
    )
}

fn secret_id_line(it: &SecretId) -> String {
    let end = it.expires.map_or("never expires".into(), |end| format!("until {}", date(end)));
    let uses = it.uses_left.map(|uses| format!("; {uses} logins left"));
    format!("{}: {end}{}", it.accessor, uses.unwrap_or_default())
}
