//! Requests to AWS KMS's Sign, with Signature Version 4.

use std::net::SocketAddr;
use std::time::SystemTime;

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hmac::{self, HMAC_SHA256};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::json;

const SIGNED_HEADERS: &str = "content-type;host;x-amz-date;x-amz-target";

pub struct AccessKey {
    pub id: String,
    pub secret: String,
}

/// The head, without its length or its end, and the body. The server takes them for five minutes.
pub fn sign_request(
    host: SocketAddr,
    access: &AccessKey,
    key: &str,
    hash: &[u8],
) -> (String, String) {
    let body = json!({
        "KeyId": key,
        "Message": BASE64_STANDARD.encode(hash),
        "MessageType": "DIGEST",
        "SigningAlgorithm": "ECDSA_SHA_256",
    });
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let (body, time) = (body.to_string(), time.replace(['-', ':'], ""));
    let headers = format!(
        "content-type:application/x-amz-json-1.1\nhost:{host}\nx-amz-date:{time}\n\
         x-amz-target:TrentService.Sign\n"
    );
    let hashed = |text: &str| hex::encode(digest(&SHA256, text.as_bytes()));
    let canonical = format!("POST\n/\n\n{headers}\n{SIGNED_HEADERS}\n{}", hashed(&body));
    let scope = format!("{}/us-east-1/kms/aws4_request", &time[..8]);
    let text = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", hashed(&canonical));
    let mac = |key: Vec<u8>, part: &str| {
        hmac::sign(&hmac::Key::new(HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec()
    };
    let signature =
        scope.split('/').chain([&*text]).fold(format!("AWS4{}", access.secret).into(), mac);
    let head = format!(
        "POST / HTTP/1.1\r\n{}authorization:AWS4-HMAC-SHA256 Credential={}/{scope}, \
         SignedHeaders={SIGNED_HEADERS}, Signature={}",
        headers.replace('\n', "\r\n"),
        access.id,
        hex::encode(signature)
    );
    (head, body)
}
