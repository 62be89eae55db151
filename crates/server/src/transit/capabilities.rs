//! A token's rights, as the capabilities of a Vault policy.

use hyper::{Method, Uri};
use serde_json::{Map, Value};
use warpseal_wire::admin::Right;

use super::call::{Call, ITEM_BYTES};
use super::failure::Failure;
use super::reply::Reply;
use super::routes::{self, Handler, Target};

const MOST_PATHS: usize = 256;

/// What `export` gives to any token that may read the key.
const PUBLIC_KINDS: [&str; 2] = ["public-key", "certificate-chain"];

pub(super) fn of_caller(call: &Call<'_>) -> Result<Reply, Failure> {
    let mut paths = Vec::new();
    for member in ["paths", "path"] {
        match call.body.string(member) {
            Ok(text) => {
                let listed = text.iter().flat_map(|text| text.split(','));
                paths.extend(listed.take(MOST_PATHS + 1).map(String::from));
            }
            Err(_) => {
                for path in call.body.list(member, MOST_PATHS)?.unwrap_or_default() {
                    paths
                        .push(serde_json::from_str(path.get()).map_err(|_| "a path is no string")?);
                }
            }
        }
    }
    if !(1..=MOST_PATHS).contains(&paths.len()) {
        return Err(format!("paths takes 1 to {MOST_PATHS} paths").into());
    }
    call.hold(paths.iter().map(|path| ITEM_BYTES + 6 * path.len()).sum())?;
    let mut answers: Map<_, _> = paths.iter().map(|it| (it.clone(), on_path(call, it))).collect();
    if let [only] = &paths[..] {
        answers.insert("capabilities".into(), on_path(call, only));
    }
    // Clients read each path beside `data` too, where these would replace the envelope's members.
    let clashes = ["data", "request_id", "warnings"].iter().any(|it| answers.contains_key(*it));
    Ok(if clashes { Reply::data(answers.into()) } else { Reply::Twice(answers) })
}

fn on_path(call: &Call<'_>, path: &str) -> Value {
    let mut allowed = Vec::new();
    for (capability, method, query) in [
        ("delete", Method::DELETE, ""),
        ("list", Method::GET, "?list=true"),
        ("read", Method::GET, ""),
        ("update", Method::POST, ""),
    ] {
        let Ok(uri) = format!("/v1/{}{query}", path.trim()).parse::<Uri>() else { continue };
        let found = routes::find(&method, &uri, &call.context.settings.transit_mounts);
        let Ok(Target { handler, variables }) = found else { continue };
        let name = Some(variables.name).filter(|name| !name.is_empty());
        let may = |right: &Right| call.caller.require(*right, name).is_ok();
        // Roles are for operators, and no right on a key says anything of them.
        let is_for_operators = uri.path().starts_with("/v1/auth/") && name.is_some();
        if handler.right().iter().chain(further_rights(handler, variables.others[0])).all(may)
            && (!is_for_operators || call.caller.is_operator())
        {
            allowed.push(capability);
            if matches!(handler, Handler::CreateKey | Handler::Encrypt) && may(&Right::Create) {
                allowed.insert(0, "create");
            }
        }
    }
    if allowed.is_empty() { vec!["deny"] } else { allowed }.into()
}

/// What the service asks for, beyond the right that is checked before a body is read.
fn further_rights(handler: Handler, kind: Option<&str>) -> &'static [Right] {
    match handler {
        Handler::ReadKey | Handler::ListKeys | Handler::Jwks => &[Right::Read],
        Handler::Export if kind.is_some_and(|it| PUBLIC_KINDS.contains(&it)) => &[Right::Read],
        Handler::Export => &[Right::Read, Right::Export],
        Handler::WrappingKey | Handler::ImportVersion => &[Right::Import],
        _ => &[],
    }
}
