//! What could stop a copy half way, or leave it unable to stand in for Vault's key.

use anyhow::{Context, Result, ensure};
use warpseal::Operation;
use warpseal_client::{Client, Grant, KeyDescription, Right};
use warpseal_wire::admin::MOST_VERSIONS;

use super::confirm;
use super::source::{Source, of, purpose, versions};

pub fn rights(client: &mut Client, source: &Source) -> Result<()> {
    let allow = client.admin().describe_token(None)?.allow;
    let grants = Vec::from_iter(allow.iter().filter_map(|grant| grant.parse::<Grant>().ok()));
    let has = |right: &Right| grants.iter().any(|it| it.gives(*right) && it.covers(&source.name));
    let decrypts = purpose(source.key_type).allows(Operation::Decrypt).then_some(Right::Decrypt);
    let needed = [Right::Import, Right::Rotate, Right::Update, Right::Read, Right::Verify];
    let lacking = needed.into_iter().chain(decrypts).filter(|right| !has(right));
    let lacking = Vec::from_iter(lacking.map(|right| right.to_string())).join(", ");
    ensure!(lacking.is_empty(), "Warpseal's token lacks these rights on it: {lacking}");
    Ok(())
}

pub fn count(held: Option<&KeyDescription>, added: usize) -> Result<()> {
    let all = added + held.map_or(0, |held| held.version_numbers().count());
    ensure!(
        all <= MOST_VERSIONS as usize,
        "it would have {all} versions, and a key has up to {MOST_VERSIONS}; rewrap what the oldest \
         protect, and trim them"
    );
    Ok(())
}

/// Confirms that the server's key is a copy of Vault's that lacks none of the earlier versions in
/// use, and returns the common versions.
pub fn common_versions(
    client: &mut Client,
    source: &Source,
    held: &KeyDescription,
) -> Result<Vec<u32>> {
    ensure!(
        (held.key_type, held.derivation, held.private)
            == (source.key_type, source.derivation, true),
        "the server has another kind of key of that name"
    );
    let due = purpose(source.key_type);
    ensure!(
        held.purpose == due,
        "the server's key may only {}, and Vault's may {due}; delete it and copy it anew",
        held.purpose
    );
    let (in_use, mut common) =
        (held.min_version..=held.version_numbers().next_back().unwrap_or(0), Vec::new());
    for version in source.versions.iter().filter(|it| in_use.contains(&it.number)) {
        confirm::with_server(client, source, version).with_context(|| of(version))?;
        common.push(version.number);
    }
    ensure!(
        !common.is_empty(),
        "the server has a key of that name, and no version in use on both sides shows that it is \
         the same"
    );
    let (first, oldest) = (source.versions[0].number, held.version_numbers().next().unwrap_or(1));
    ensure!(
        oldest <= first,
        "the server lacks {}, which Vault uses and which cannot be added now; delete the copy and \
         copy it anew, or retire those in Vault",
        versions(&[first, oldest - 1])
    );
    ensure!(
        held.min_version <= first,
        "the server has retired {}, which Vault uses; retire those in Vault too, or run `warpseal \
         key update {} --min-version {first}`",
        versions(&[first, held.min_version - 1]),
        held.name
    );
    Ok(common)
}

/// The settings that no later change can bring.
pub fn settings(held: &KeyDescription, is_to_be_exportable: bool) -> Result<()> {
    ensure!(
        held.exportable || !is_to_be_exportable,
        "the server's key is not exportable, and cannot become so; delete it and copy it anew, or \
         leave out --exportable"
    );
    Ok(())
}
