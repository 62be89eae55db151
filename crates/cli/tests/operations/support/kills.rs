//! Killing a node while it creates, imports and rotates keys.

use std::sync::Mutex;
use std::time::Duration;

use warpseal_client::{
    Client, Error, Key, KeyDescription, KeyName, KeyType, NewKey, Paging, PrivateKey, PublicKey,
};

use super::{Site, check_signs, wait_until};

type Acknowledged = Vec<(KeyName, PublicKey)>;

/// Returns how many versions were acknowledged, and how many were stored without that.
pub fn rounds(site: &Site, rounds: usize) -> (usize, usize) {
    let mut all = Acknowledged::new();
    let mut last = Acknowledged::new();
    for round in 0..rounds {
        let mut node = site.serve();
        let client = &mut node.client();
        last.iter().for_each(|(name, key)| check_signs(client, name, key));
        let acknowledged = &Mutex::new(Vec::new());
        std::thread::scope(|scope| {
            for writer in 0..3 {
                let client = node.client();
                scope.spawn(move || write(client, &format!("{round}-{writer}"), acknowledged));
            }
            wait_until(|| !acknowledged.lock().unwrap().is_empty());
            std::thread::sleep(Duration::from_micros(fastrand::u64(..80_000)));
            node.kill();
        });
        last = acknowledged.lock().unwrap().clone();
        all.extend(last.clone());
    }

    let node = site.serve();
    let (client, mut stored, mut after) = (&mut node.client(), 0, None);
    all.iter().for_each(|(name, key)| check_signs(client, name, key));
    // What was not acknowledged is whole too, or absent.
    loop {
        let page = client.admin().list_keys(Paging::new(after, None)).unwrap();
        for name in page.items {
            for version in client.admin().describe_key(&name).unwrap().versions {
                check_signs(
                    client,
                    &KeyName::new(&name).with_version(version.version),
                    &version.public_key,
                );
                stored += 1;
            }
        }
        after = page.next;
        if after.is_none() {
            break;
        }
    }
    drop(node);
    site.run("audit verify --data data").ok();
    let logs = site.path("data/audit").read_dir().unwrap();
    let log: String = logs.map(|it| std::fs::read_to_string(it.unwrap().path()).unwrap()).collect();
    let acts = |outcome: &str| {
        let on_keys = log.lines().filter(|line| line.contains("\"event\":\"key."));
        on_keys.filter(|line| line.contains(&format!("\"outcome\":\"{outcome}\""))).count()
    };
    assert!(acts("begun") >= stored && acts("done") >= all.len());
    (all.len(), stored - all.len())
}

fn write(mut client: Client, prefix: &str, acknowledged: &Mutex<Acknowledged>) {
    let mut note = |act: &dyn Fn(&mut Client) -> Result<KeyDescription, Error>| {
        let mut key = act(&mut client)?;
        let version = key.versions.remove(0);
        let name = KeyName::new(key.name).with_version(version.version);
        acknowledged.lock().unwrap().push((name, version.public_key));
        Ok(())
    };
    let stopped = (0..100_000).try_for_each(|index| {
        let (made, imported) = (format!("{prefix}-{index}"), format!("{prefix}-{index}-imported"));
        let key = Key::from(PrivateKey::generate(KeyType::P256).unwrap());
        note(&|it| it.admin().create_key(NewKey::generate(&made, KeyType::P256)))?;
        note(&|it| it.admin().create_key(NewKey::import(&imported, &key)))?;
        note(&|it| it.admin().rotate_key([&made, &imported][index % 2], None))
    });
    assert!(matches!(stopped, Err(Error::InDoubt(_))), "{stopped:?}");
}
