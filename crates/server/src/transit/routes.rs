//! Which handler a method and a path stand for.

use hyper::{Method, StatusCode, Uri};
use warpseal_wire::Code;
use warpseal_wire::admin::Right;

use super::failure::Failure;
use super::json;
use super::query::Query;
use crate::Caller;

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Read,
    /// POST or PUT.
    Write,
    /// LIST, or GET with `list=true`.
    List,
    Delete,
}

/// What needs no token.
#[derive(Clone, Copy)]
pub(super) enum Open {
    Health,
    Init,
    SealStatus,
    Leader,
    Description,
}

#[derive(Clone, Copy)]
pub(super) enum Handler {
    Open(Open),
    Mounts,
    Mount,
    VisibleMounts,
    VisibleMount,
    Capabilities,
    LookUpSelf,
    RevokeSelf,
    RenewSelf,
    /// It needs no token.
    LogIn,
    RoleId,
    CreateSecretId,
    ListSecretIds,
    DestroySecretId,
    ListKeys,
    CreateKey,
    ReadKey,
    DeleteKey,
    Configure,
    Rotate,
    Trim,
    Certify,
    Csr,
    SoftDelete,
    SoftRestore,
    ReadKeysConfig,
    WriteKeysConfig,
    Export,
    WrappingKey,
    Import,
    ImportVersion,
    Jwks,
    /// It needs no token.
    OpenJwks,
    Sign,
    Verify,
    Encrypt,
    Decrypt,
    Rewrap,
    DataKey,
    Hmac,
    Random,
    Hash,
    Agree,
    Encapsulate,
    Decapsulate,
}

/// Paths under `/v1`. A test holds openapi.json against them.
const ROUTES: &[(Verb, &str, Handler)] = {
    use Handler as H;
    use Verb::{Delete, List, Read, Write};
    &[
        (Write, "transit/sign/{name}", H::Sign),
        (Write, "transit/sign/{name}/{hash_algorithm}", H::Sign),
        (Write, "transit/verify/{name}", H::Verify),
        (Write, "transit/verify/{name}/{hash_algorithm}", H::Verify),
        (Write, "transit/verify", H::Verify),
        (Write, "transit/encrypt/{name}", H::Encrypt),
        (Write, "transit/decrypt/{name}", H::Decrypt),
        (Write, "transit/rewrap/{name}", H::Rewrap),
        (Write, "transit/datakey/{type}/{name}", H::DataKey),
        (Write, "transit/hmac/{name}", H::Hmac),
        (Write, "transit/hmac/{name}/{hash_algorithm}", H::Hmac),
        (Write, "transit/agree/{name}", H::Agree),
        (Write, "transit/encapsulate/{name}", H::Encapsulate),
        (Write, "transit/decapsulate/{name}", H::Decapsulate),
        (Write, "transit/random", H::Random),
        (Write, "transit/random/{source}", H::Random),
        (Write, "transit/random/{source}/{bytes}", H::Random),
        (Write, "transit/hash", H::Hash),
        (Write, "transit/hash/{hash_algorithm}", H::Hash),
        (List, "transit/keys", H::ListKeys),
        (Write, "transit/keys/{name}", H::CreateKey),
        (Read, "transit/keys/{name}", H::ReadKey),
        (Delete, "transit/keys/{name}", H::DeleteKey),
        (Write, "transit/keys/{name}/config", H::Configure),
        (Write, "transit/keys/{name}/rotate", H::Rotate),
        (Write, "transit/keys/{name}/trim", H::Trim),
        (Write, "transit/keys/{name}/set-certificate", H::Certify),
        (Write, "transit/keys/{name}/csr", H::Csr),
        (Delete, "transit/keys/{name}/soft-delete", H::SoftDelete),
        (Write, "transit/keys/{name}/soft-delete-restore", H::SoftRestore),
        (Read, "transit/config/keys", H::ReadKeysConfig),
        (Write, "transit/config/keys", H::WriteKeysConfig),
        (Write, "transit/keys/{name}/import", H::Import),
        (Write, "transit/keys/{name}/import_version", H::ImportVersion),
        (Read, "transit/wrapping_key", H::WrappingKey),
        (Read, "transit/export/{kind}/{name}", H::Export),
        (Read, "transit/export/{kind}/{name}/{version}", H::Export),
        (Read, "transit/jwks", H::Jwks),
        (Read, "transit/jwks/{tenant}", H::OpenJwks),
        (Read, "transit/jwks/{tenant}/{name}", H::OpenJwks),
        (Read, "auth/token/lookup-self", H::LookUpSelf),
        (Write, "auth/token/revoke-self", H::RevokeSelf),
        (Write, "auth/token/renew-self", H::RenewSelf),
        (Write, "auth/{mount}/login", H::LogIn),
        (Read, "auth/{mount}/role/{name}/role-id", H::RoleId),
        (Write, "auth/{mount}/role/{name}/secret-id", H::CreateSecretId),
        (List, "auth/{mount}/role/{name}/secret-id", H::ListSecretIds),
        (Write, "auth/{mount}/role/{name}/secret-id-accessor/destroy", H::DestroySecretId),
        (Read, "sys/health", H::Open(Open::Health)),
        (Read, "sys/seal-status", H::Open(Open::SealStatus)),
        (Read, "sys/leader", H::Open(Open::Leader)),
        (Read, "sys/mounts", H::Mounts),
        (Read, "sys/mounts/{path}", H::Mount),
        (Read, "sys/internal/ui/mounts", H::VisibleMounts),
        (Read, "sys/internal/ui/mounts/{path}", H::VisibleMount),
        (Write, "sys/capabilities-self", H::Capabilities),
        (Read, "sys/init", H::Open(Open::Init)),
        (Read, "sys/internal/specs/openapi", H::Open(Open::Description)),
    ]
};

/// Vault's paths that are not offered, by how they begin.
const ELSEWHERE: &[(&[&str], &str)] = &[
    (&["transit/cmac"], "is not offered: hmac is"),
    (&["transit/derive-key"], "is not offered: agree gives the shared secret"),
    (
        &["transit/backup", "transit/restore", "transit/byok-export"],
        "is not offered: use `warpseal backup` and `warpseal restore`",
    ),
    (&["auth"], "is not offered: use `warpseal role`, `secret-id` and `token`"),
    (&["sys/auth"], "is not offered: logins need no enabling, only `warpseal role set`"),
];

#[derive(Clone, Copy, Default)]
pub(super) struct Variables<'a> {
    /// The key's name.
    pub name: &'a str,
    /// The other path variables, in order.
    pub others: [Option<&'a str>; 2],
}

pub(super) struct Target<'a> {
    pub handler: Handler,
    pub variables: Variables<'a>,
}

impl Handler {
    /// Whether its request or its reply may hold a key or a plaintext.
    pub fn has_secrets(self) -> bool {
        use Handler as H;
        matches!(self, H::Encrypt | H::Decrypt | H::Rewrap | H::DataKey | H::Random)
            || matches!(self, H::Agree | H::Encapsulate | H::Decapsulate)
            || matches!(self, H::Export | H::Import | H::ImportVersion | H::CreateSecretId)
    }

    pub fn takes_body(self) -> bool {
        self.right().is_some() || matches!(self, Self::Random | Self::Hash | Self::Capabilities)
    }

    /// The right that a handler with a request body requires, so that it can be checked before the
    /// body is read.
    pub fn right(self) -> Option<Right> {
        Some(match self {
            Self::Sign | Self::Hmac | Self::Csr => Right::Sign,
            Self::Verify => Right::Verify,
            Self::Encrypt | Self::DataKey | Self::Encapsulate => Right::Encrypt,
            Self::Rewrap => Right::Rewrap,
            Self::Decrypt | Self::Decapsulate => Right::Decrypt,
            Self::Agree => Right::Agree,
            Self::CreateKey => Right::Create,
            Self::Configure | Self::Certify | Self::WriteKeysConfig => Right::Update,
            Self::SoftDelete | Self::SoftRestore => Right::Update,
            Self::Rotate | Self::ImportVersion => Right::Rotate,
            Self::Trim | Self::DeleteKey => Right::Delete,
            Self::Import => Right::Import,
            _ => return None,
        })
    }
}

impl Target<'_> {
    /// Refuses before the body is read. The service checks again, with all that the body says.
    pub fn authorize(&self, caller: &Caller) -> Result<(), Failure> {
        let name = Some(self.variables.name).filter(|name| !name.is_empty());
        self.handler
            .right()
            .map_or(Ok(()), |right| caller.require(right, name))
            .map_err(Failure::own)
    }
}

/// Any of `mounts` stands for `transit`.
pub(super) fn find<'a>(
    method: &Method,
    uri: &'a Uri,
    mounts: &[String],
) -> Result<Target<'a>, Failure> {
    let mut path = segments(uri.path());
    let unknown = || {
        Failure::new(
            Code::NotFound,
            "there is no such path; /v1/sys/internal/specs/openapi lists them",
        )
    };
    let path = match &mut path[..] {
        ["v1", path @ ..] if matches!(path, ["sys" | "auth", ..]) => path,
        ["v1", path @ ..] => {
            let mount = mount_of(path, mounts).ok_or_else(unknown)?;
            let path = &mut path[mount.matches('/').count()..];
            path[0] = "transit";
            path
        }
        _ => return Err(unknown()),
    };
    let lists = || Query::of(uri).word("list")?.map_or(Ok(false), |word| json::flag("list", word));
    let verb = match method.as_str() {
        "GET" if lists()? => Some(Verb::List),
        "GET" | "HEAD" => Some(Verb::Read),
        "POST" | "PUT" => Some(Verb::Write),
        "LIST" => Some(Verb::List),
        "DELETE" => Some(Verb::Delete),
        _ => None,
    };
    let mut failure = None;
    for (own_verb, pattern, handler) in ROUTES {
        match read(pattern, path) {
            Some(variables) if verb == Some(*own_verb) => {
                return Ok(Target { handler: *handler, variables });
            }
            Some(_) => failure = Some(Failure::unsupported("this path takes another method")),
            None => {}
        }
    }
    let elsewhere = ELSEWHERE.iter().find_map(|(starts, why)| {
        let start =
            starts.iter().find(|start| path.starts_with(&Vec::from_iter(start.split('/'))))?;
        Some(Failure::unsupported(format!("this call under {start} {why}")))
    });
    let failure = failure.map(|failure| failure.with_status(StatusCode::METHOD_NOT_ALLOWED));
    Err(failure.or(elsewhere).unwrap_or_else(unknown))
}

/// The mount that a path under `/v1` is at or under.
pub(super) fn mount_of<'a>(path: &[&str], mounts: &'a [String]) -> Option<&'a String> {
    mounts.iter().find(|mount| {
        let mut path = path.iter();
        mount.split('/').all(|due| path.next() == Some(&due))
    })
}

/// A path that stands inside the path counts as one.
fn segments(path: &str) -> Vec<&str> {
    let inner = ["/v1/sys/mounts/", "/v1/sys/internal/ui/mounts/"]
        .into_iter()
        .find_map(|start| Some((start, path.strip_prefix(start)?)));
    let (outer, inner) = inner.unwrap_or((path, ""));
    outer.split('/').chain([inner.trim_matches('/')]).filter(|it| !it.is_empty()).collect()
}

pub(super) fn read<'a>(pattern: &str, path: &[&'a str]) -> Option<Variables<'a>> {
    let (mut variables, mut path, mut others) = (Variables::default(), path.iter(), 0);
    for due in pattern.split('/') {
        match (due, *path.next()?) {
            ("{name}", found) => variables.name = found,
            (_, found) if due.starts_with('{') => {
                variables.others[others] = Some(found);
                others += 1;
            }
            (_, found) if found != due => return None,
            _ => {}
        }
    }
    path.next().is_none().then_some(variables)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::transit::system;

    #[test]
    fn the_description_has_exactly_the_routes() {
        let description: serde_json::Value = system::OPENAPI.parse().unwrap();
        let mut described = BTreeSet::new();
        for (path, item) in description["paths"].as_object().unwrap() {
            let variables =
                path.split('/').filter_map(|it| it.strip_prefix('{')?.strip_suffix('}'));
            let declared = item["parameters"].as_array().into_iter().flatten();
            let declared =
                declared.map(|it| it["$ref"].as_str().unwrap().rsplit('/').next().unwrap());
            assert!(variables.eq(declared), "{path}");
            let operations =
                item.as_object().unwrap().iter().filter(|(key, _)| *key != "parameters");
            described.extend(
                operations.map(|(method, it)| (path.clone(), &**method, it["security"].is_array())),
            );
        }
        let routes = ROUTES.iter().map(|(verb, path, handler)| {
            let method = match verb {
                Verb::Read | Verb::List => "get",
                Verb::Write => "post",
                Verb::Delete => "delete",
            };
            (
                format!("/v1/{path}"),
                method,
                matches!(handler, Handler::Open(_) | Handler::LogIn | Handler::OpenJwks),
            )
        });
        assert_eq!(described, routes.collect());
        for reference in system::OPENAPI.split("\"#").skip(1) {
            let pointer = reference.split('"').next().unwrap();
            assert!(description.pointer(pointer).is_some(), "{pointer}");
        }
    }
}
