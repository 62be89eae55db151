//! `pkcs11:`, an AES key in a token.
//!
//! The vendor's module is loaded by a child process. So it can be stopped if it hangs, its crash
//! takes no node down, and it never shares memory with the stored keys.

use std::fmt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use clap::Args;
use cryptoki::context::{CInitializeArgs, CInitializeFlags, Pkcs11};
use cryptoki::error::{Error, RvError};
use cryptoki::mechanism::Mechanism;
use cryptoki::mechanism::aead::GcmParams;
use cryptoki::object::{Attribute, KeyType, ObjectClass, ObjectHandle};
use cryptoki::session::{Session, UserType};
use cryptoki::types::AuthPin;
use rustix::process::{Signal, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::child;
use super::uri::{Attributes, SecretSource, Uri, attributes};
use super::wrapper::{Wrapper, WrongPin};
use crate::{Outcome, say};

const SELECTORS: &[&str] =
    &["token", "serial", "manufacturer", "model", "slot-id", "object", "id", "type"];

/// A wrapped key is a nonce of this length, and then AES-GCM's ciphertext and tag.
const NONCE: usize = 12;
const TAG_BITS: u8 = 128;

pub struct TokenKey {
    head: String,
    selectors: Attributes,
    module: PathBuf,
    pin: SecretSource,
    time: Duration,
}

/// The child: it reads a request from standard input, and prints the reply.
#[derive(Args)]
pub struct Pkcs11Call {}

#[derive(Serialize, Deserialize)]
struct Request {
    module: PathBuf,
    selectors: Attributes,
    pin: String,
    is_wrapping: bool,
    data: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
enum Reply {
    Done(Vec<u8>),
    WrongPin,
    Failed(String),
}

impl TokenKey {
    pub fn new(uri: &Uri, time: Duration) -> Result<Self> {
        let selectors = attributes(&uri.head, ';', SELECTORS);
        let selectors = selectors.context("in a pkcs11: source, before the ?")?;
        ensure!(
            selectors.contains_key("object") || selectors.contains_key("id"),
            "a pkcs11: source names its AES key, as in pkcs11:token=LABEL;object=LABEL"
        );
        ensure!(
            selectors.get("type").is_none_or(|kind| kind == b"secret-key"),
            "a pkcs11: source names an AES key, whose type is secret-key"
        );
        let (module, pin) = (uri.path("module-path")?, uri.secret("pin-source")?);
        Ok(Self { head: uri.head.clone(), selectors, module, pin, time })
    }

    fn call(&self, is_wrapping: bool, data: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
        let (module, selectors) = (std::path::absolute(&self.module)?, self.selectors.clone());
        let (pin, data) = (self.pin.read()?.to_string(), data.into());
        let request = serde_json::to_vec(&Request { module, selectors, pin, is_wrapping, data })?;
        // This path leads to the running program even after an upgrade has replaced its file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("warpseal").arg("pkcs11-call");
        let (status, output) = child::run(&mut command, &Zeroizing::new(request), self.time)?;
        // A module may print lines of its own.
        let mut lines = output.split(|byte| *byte == b'\n');
        match lines.find_map(|line| serde_json::from_slice(line).ok()) {
            Some(Reply::Done(data)) => Ok(Zeroizing::new(data)),
            Some(Reply::WrongPin) => Err(WrongPin.into()),
            Some(Reply::Failed(why)) => Err(anyhow!(why)),
            None => Err(anyhow!("the module ended its process, with {status}")),
        }
    }
}

impl Wrapper for TokenKey {
    fn kind(&self) -> &'static str {
        "pkcs11"
    }

    fn credential(&self) -> &SecretSource {
        &self.pin
    }

    fn wrap(&self, secret: &[u8]) -> Result<String> {
        Ok(BASE64_STANDARD.encode(self.call(true, secret)?))
    }

    fn unwrap(&self, wrapped: &str) -> Result<Zeroizing<Vec<u8>>> {
        self.call(false, &BASE64_STANDARD.decode(wrapped).context("the wrapped key is damaged")?)
    }
}

impl fmt::Display for TokenKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pkcs11:{}", self.head)
    }
}

impl Pkcs11Call {
    pub fn run(self) -> Result<Outcome> {
        // A module that hangs must not outlast a parent that was interrupted.
        set_parent_process_death_signal(Some(Signal::KILL))?;
        let request = serde_json::from_reader::<_, Request>(std::io::stdin()).ok();
        let reply = match request.context("this command is internal")?.perform() {
            Ok(data) => Reply::Done(data),
            Err(why) if why.is::<WrongPin>() => Reply::WrongPin,
            Err(why) => Reply::Failed(format!("{why:#}")),
        };
        say!("\n{}", serde_json::to_string(&reply)?)?;
        Ok(Outcome::Done)
    }
}

impl Request {
    fn perform(&self) -> Result<Vec<u8>> {
        let module = Pkcs11::new(&self.module).map_err(brief).context("cannot load the module")?;
        module.initialize(CInitializeArgs::new(CInitializeFlags::OS_LOCKING_OK)).map_err(brief)?;
        let done = self.log_in(&module).and_then(|session| self.compute(&session));
        let _ = module.finalize();
        done
    }

    /// The PIN is tried on one token only.
    fn log_in(&self, module: &Pkcs11) -> Result<Session> {
        let slots = module.get_slots_with_token().map_err(brief)?.into_iter();
        let tokens = slots.filter_map(|slot| Some((slot, module.get_token_info(slot).ok()?)));
        let tokens = Vec::from_iter(tokens.filter(|(slot, token)| {
            let facts = [
                ("token", token.label()),
                ("serial", token.serial_number()),
                ("manufacturer", token.manufacturer_id()),
                ("model", token.model()),
                ("slot-id", &slot.id().to_string()),
            ];
            let fits = |(name, fact): &(&str, &str)| {
                self.selectors.get(*name).is_none_or(|wanted| wanted == fact.as_bytes())
            };
            token.token_initialized() && facts.iter().all(fits)
        }));
        let (slot, token) = match &tokens[..] {
            [only] => only,
            [] => bail!("the module has no such token"),
            _ => bail!("several tokens fit; name one by token=LABEL or serial=NUMBER"),
        };
        // A supervisor that restarts a node with a wrong PIN would otherwise use up every try.
        ensure!(
            !token.user_pin_final_try(),
            "one more wrong PIN would lock the token, so none was tried; log in once by hand"
        );
        let session = module.open_ro_session(*slot).map_err(brief)?;
        match session.login(UserType::User, Some(&AuthPin::from(self.pin.as_str()))) {
            Ok(()) | Err(Error::Pkcs11(RvError::UserAlreadyLoggedIn, _)) => Ok(session),
            Err(Error::Pkcs11(
                RvError::PinIncorrect | RvError::PinInvalid | RvError::PinLenRange,
                _,
            )) => Err(WrongPin.into()),
            Err(other) => Err(brief(other)),
        }
    }

    fn key(&self, session: &Session) -> Result<ObjectHandle> {
        let mut template =
            vec![Attribute::Class(ObjectClass::SECRET_KEY), Attribute::KeyType(KeyType::AES)];
        template.extend(self.selectors.get("object").cloned().map(Attribute::Label));
        template.extend(self.selectors.get("id").cloned().map(Attribute::Id));
        match session.find_objects(&template).map_err(brief)?[..] {
            [key] => Ok(key),
            [] => bail!("the token has no such AES key"),
            _ => bail!("several AES keys fit; name one by id="),
        }
    }

    fn compute(&self, session: &Session) -> Result<Vec<u8>> {
        let (key, mut nonce) = (self.key(session)?, [0; NONCE]);
        if self.is_wrapping {
            warpseal_core::fill_random(&mut nonce)?;
            // Some tokens write a nonce of their own over it.
            let sealed = session.encrypt(&gcm(&mut nonce)?, key, &self.data).map_err(brief)?;
            return Ok([&nonce[..], &sealed].concat());
        }
        let (head, sealed) = self.data.split_first_chunk().context("the wrapped key is damaged")?;
        nonce = *head;
        let opened = session.decrypt(&gcm(&mut nonce)?, key, sealed).map_err(brief);
        opened.context("this key does not open the wrapped master key")
    }
}

fn gcm(nonce: &mut [u8; NONCE]) -> Result<Mechanism<'_>> {
    let tag_bits = std::ffi::c_ulong::from(TAG_BITS).into();
    Ok(Mechanism::AesGcm(GcmParams::new(nonce, b"warpseal master key", tag_bits)?))
}

/// The library's own text for a return value is a paragraph.
fn brief(error: Error) -> anyhow::Error {
    match error {
        Error::Pkcs11(value, function) => anyhow!("C_{function:?} gives {value:?}"),
        Error::LibraryLoading(why) => anyhow!("{why}"),
        other => anyhow!("{other}"),
    }
}
