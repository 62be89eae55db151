//! The client, against servers that come and go at one address.

use std::io::{Read, Write};
use std::os::unix::net::UnixListener;
use std::time::Duration;

use warpseal_client::{Address, Client, Config, Error, KeyType, Limits, NewKey};
use warpseal_server::Settings;
use warpseal_wire::{HEADER_LEN, Header};

use crate::stored::{Site, on_cpu};
use crate::{settings, sign};

/// Takes one connection, welcomes it, reads `requests` frames, and hangs up with none answered.
fn swallow(listener: UnixListener, requests: usize) {
    let (mut stream, _) = listener.accept().unwrap();
    for index in 0..=requests {
        let mut header = [0; HEADER_LEN];
        stream.read_exact(&mut header).unwrap();
        let header = Header::peek(&header).unwrap().unwrap();
        stream.read_exact(&mut vec![0; header.len]).unwrap();
        if index == 0 {
            let mut welcome = Vec::new();
            Limits::default().encode(&mut welcome, header.id);
            stream.write_all(&welcome).unwrap();
        }
    }
}

#[test]
fn batches_are_sent_again_and_a_rotation_is_not() {
    let site = Site::new();
    let path = site.folder.path().join("socket");
    let config = Config::new(Address::Unix(path.clone())).token(&site.operator);
    let start = || {
        let settings = Settings { listen: vec![Address::Unix(path.clone())], ..settings() };
        site.node_with(site.control_settings("node"), on_cpu(), settings)
    };
    let node = start();
    let client = &mut Client::connect(&config.clone().retry_for(Duration::from_secs(60))).unwrap();
    drop(node);
    // The connection ended while it idled, which leaves nothing in doubt.
    let node = start();
    client.admin().create_key(NewKey::generate("one", KeyType::P256)).unwrap();
    drop(node);

    let listener = UnixListener::bind(&path).unwrap();
    let swallowing = std::thread::spawn(|| swallow(listener, 1));
    assert!(matches!(client.admin().rotate_key("one", None), Err(Error::InDoubt(_))));
    swallowing.join().unwrap();

    std::fs::remove_file(&path).unwrap();
    let listener = UnixListener::bind(&path).unwrap();
    std::thread::scope(|scope| {
        let node = scope.spawn(|| {
            swallow(listener, 3);
            start()
        });
        let ids = [1, 2].map(|items| client.send(&sign(items)).unwrap());
        assert_eq!(client.run(&sign(3)).unwrap().key_versions, [1]);
        for _ in ids {
            let (id, reply) = client.receive().unwrap();
            assert_eq!(ids[reply.unwrap().results.len() - 1], id);
        }
        drop(node.join());
    });
    let brief = config.retry_for(Duration::from_millis(100));
    let client = &mut outliving(start(), &brief);
    assert!(matches!(client.run(&sign(1)), Err(Error::Connection(_))));
}

fn outliving(node: warpseal_server::Server, config: &Config) -> Client {
    let client = Client::connect(config).unwrap();
    drop(node);
    client
}
