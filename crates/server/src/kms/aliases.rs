//! Making, moving, removing and listing aliases.

use serde_json::json;
use warpseal_wire::Code;
use warpseal_wire::admin::{Act, Alias, Answer, Right, check_alias};

use super::call::Call;
use super::failure::Failure;
use super::paging::List;
use super::reply::Reply;

const ALIASES: List = List { member: "Aliases", usual: 50, longest: 100 };

pub(super) async fn create(call: Call<'_>) -> Result<Reply, Failure> {
    let (name, key) = (name(call)?, call.target_by_id("TargetKeyId")?.id());
    let done =
        call.act(&[(Right::Update, &key)], Act::CreateAlias { name, key: key.clone() }).await;
    done.map(|_| Reply::new()).map_err(|it| it.named_if(Code::Conflict, "AlreadyExistsException"))
}

pub(super) async fn update(call: Call<'_>) -> Result<Reply, Failure> {
    let (name, key) = (name(call)?, call.target_by_id("TargetKeyId")?.id());
    // Only to name a refusal rightly. The act looks for itself which key has the alias.
    let from = call.service().resolve_alias(call.caller, &name).await?;
    let needs = [(Right::Update, from.name()), (Right::Update, &*key)];
    call.act(&needs, Act::UpdateAlias { name, key: key.clone() }).await.map(|_| Reply::new())
}

pub(super) async fn delete(call: Call<'_>) -> Result<Reply, Failure> {
    call.act(&[], Act::DeleteAlias { name: name(call)? }).await.map(|_| Reply::new())
}

pub(super) async fn list(call: Call<'_>) -> Result<Reply, Failure> {
    let page = ALIASES.read(call, |name| check_alias(name).is_ok())?;
    let key = call.body.string("KeyId")?.map(|_| call.target_by_id("KeyId")).transpose()?;
    let act = Act::ListAliases { key: key.map(|key| key.id()), page };
    let Answer::Aliases(page) = call.act(&[], act).await? else {
        return Err(Failure::unexpected());
    };
    let account = call.account();
    let entry = |alias: &Alias| {
        json!({
            "AliasName": format!("alias/{}", alias.name),
            "AliasArn": account.arn("alias", &alias.name),
            "TargetKeyId": alias.key,
            "CreationDate": alias.created,
            "LastUpdatedDate": alias.updated,
        })
    };
    ALIASES.reply(call, page.items.iter().map(entry).collect(), page.next)
}

/// `AliasName`, without `alias/`.
fn name(call: Call<'_>) -> Result<String, Failure> {
    let refuse = |why: &str| Failure::invalid("InvalidAliasNameException", why);
    let text = call.text("AliasName")?;
    let name = text.strip_prefix("alias/").ok_or_else(|| refuse("AliasName begins with alias/"))?;
    check_alias(name).map(|()| name.into()).map_err(|refusal| refuse(&refusal.message))
}
