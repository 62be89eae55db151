//! Connections to a node that can send what no client would.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use warpseal_wire::{Code, FrameType, HEADER_LEN, Header, Refusal};

use super::{Node, Site};

/// The flags of a node that also answers Transit, for [`post`].
pub const WITH_TRANSIT: &str = "--listen 127.0.0.1:0 --monitor 127.0.0.1:0 --http unix:transit";

pub struct Raw(pub TcpStream);

pub fn header(frame_type: FrameType, len: usize) -> Vec<u8> {
    [&[b'W', b'S', 1, frame_type.0][..], &(len as u32).to_le_bytes(), &1_u64.to_le_bytes()].concat()
}

impl Raw {
    pub fn open(node: &Node) -> Self {
        let stream = TcpStream::connect(node.address.rsplit('/').next().unwrap()).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self(stream)
    }

    pub fn greeted(node: &Node, token: &str) -> Self {
        let mut hello = Vec::new();
        warpseal_wire::encode_hello(&mut hello, 1, token);
        let mut raw = Self::open(node).send(&hello);
        assert_eq!(raw.frame().0, FrameType::WELCOME);
        raw
    }

    pub fn send(mut self, bytes: &[u8]) -> Self {
        self.0.write_all(bytes).unwrap();
        self
    }

    pub fn frame(&mut self) -> (FrameType, Vec<u8>) {
        let mut header = [0; HEADER_LEN];
        self.0.read_exact(&mut header).unwrap();
        let Header { frame_type, len, .. } = Header::peek(&header).unwrap().unwrap();
        let mut body = vec![0; len];
        self.0.read_exact(&mut body).unwrap();
        (frame_type, body)
    }

    #[track_caller]
    pub fn refused(mut self, code: Code, cause: &str) {
        let (frame_type, body) = self.frame();
        assert_eq!(frame_type, FrameType::REFUSAL);
        let refusal = Refusal::decode(body.into()).unwrap();
        assert!(refusal.code == code && refusal.message.contains(cause), "{refusal:?}");
    }
}

/// The status and the body of Transit's reply.
pub fn post(site: &Site, path: &str, body: &str) -> (u16, String) {
    post_on(&mut UnixStream::connect(site.path("transit")).unwrap(), site, path, body)
}

pub fn post_on(stream: &mut UnixStream, site: &Site, path: &str, body: &str) -> (u16, String) {
    exchange(stream, site, path, &format!("Content-Length: {}\r\n\r\n{body}", body.len()))
}

/// `rest` is the last headers, and what follows them.
pub fn post_with(site: &Site, path: &str, rest: &str) -> (u16, String) {
    exchange(&mut UnixStream::connect(site.path("transit")).unwrap(), site, path, rest)
}

fn exchange(stream: &mut UnixStream, site: &Site, path: &str, rest: &str) -> (u16, String) {
    let mut stream = BufReader::new(stream);
    let head = format!("POST /v1/transit/{path} HTTP/1.1\r\nX-Vault-Token: {}\r\n", site.token);
    // A refusal may come before all is sent.
    let _ = stream.get_mut().write_all((head + rest).as_bytes());
    let lines = (&mut stream).lines().map(Result::unwrap);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let len = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let mut body = vec![0; len.parse().unwrap()];
    stream.read_exact(&mut body).unwrap();
    (head[0][9..12].parse().unwrap(), String::from_utf8(body).unwrap())
}
