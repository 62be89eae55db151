//! Slots, sessions and objects, by their handles.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use cryptoki_sys::*;
use warpseal_client::Client;
use warpseal_cpu::Wiping;

use crate::config::SlotConfig;
use crate::failure::{Failure, Result, fail};
use crate::object::{Object, Part, StoredKey, key_label};
use crate::operation::Operation;

pub struct State {
    pub slots: Vec<Slot>,
    pub is_inherited: bool,
    pub sessions: HashMap<CK_SESSION_HANDLE, Session>,
    /// Sessions and objects count from the same number, and no handle is used twice.
    last_handle: CK_ULONG,
}

pub struct Slot {
    pub config: Arc<SlotConfig>,
    pub login: Option<Login>,
    /// Handles stay valid after a rotation, and keep their version.
    pub objects: BTreeMap<CK_OBJECT_HANDLE, Object>,
    /// The objects that a search finds of each key, by the version that they are pinned to.
    shown: BTreeMap<String, BTreeMap<Option<u32>, Vec<CK_OBJECT_HANDLE>>>,
    pub listed_at: Option<Instant>,
    /// The hash of the token under which the objects were found.
    token_hash: Vec<u8>,
}

pub struct Login {
    /// With the token. Its address tells one login from the next.
    pub config: Arc<warpseal_client::Config>,
    pub idle: Vec<Client>,
}

pub struct Session {
    pub slot: CK_SLOT_ID,
    pub flags: CK_FLAGS,
    pub found: Option<Vec<CK_OBJECT_HANDLE>>,
    pub operation: Option<Operation>,
    /// The names of the server's keys that are to be deleted when it ends.
    pub keys: Vec<String>,
}

impl State {
    pub fn new(configs: Vec<SlotConfig>) -> Self {
        let slot = |config| {
            let (login, objects, shown, listed_at, token_hash) = Default::default();
            Slot { config: Arc::new(config), login, objects, shown, listed_at, token_hash }
        };
        let slots = configs.into_iter().map(slot).collect();
        // For good, since much is freed only after the state is gone.
        std::mem::forget([Wiping::small_blocks(), Wiping::large_blocks()]);
        Self { slots, is_inherited: false, sessions: HashMap::new(), last_handle: 0 }
    }

    /// The standard has a child initialise again, but many go on with their parent's sessions.
    pub fn inherited(&self) -> Self {
        let slots = self.slots.iter().map(|slot| Slot {
            config: slot.config.clone(),
            login: slot
                .login
                .as_ref()
                .map(|login| Login { config: login.config.clone(), idle: Vec::new() }),
            objects: slot.objects.clone(),
            shown: slot.shown.clone(),
            listed_at: slot.listed_at,
            token_hash: slot.token_hash.clone(),
        });
        let sessions =
            self.sessions.iter().map(|(handle, it)| (*handle, Session::new(it.slot, it.flags)));
        Self { slots: slots.collect(), is_inherited: true, sessions: sessions.collect(), ..*self }
    }

    pub fn start_anew(&mut self) {
        self.is_inherited = false;
        self.close_sessions(|_, _| true);
    }

    pub fn slot(&mut self, id: CK_SLOT_ID) -> Result<&mut Slot> {
        Ok(self.slots.get_mut(id as usize).ok_or(CKR_SLOT_ID_INVALID)?)
    }

    pub fn session(&mut self, handle: CK_SESSION_HANDLE) -> Result<&mut Session> {
        Ok(self.sessions.get_mut(&handle).ok_or(CKR_SESSION_HANDLE_INVALID)?)
    }

    pub fn slot_of(&mut self, session: CK_SESSION_HANDLE) -> Result<&mut Slot> {
        let id = self.session(session)?.slot;
        self.slot(id)
    }

    pub fn open_session(&mut self, slot: CK_SLOT_ID, flags: CK_FLAGS) -> Result<CK_SESSION_HANDLE> {
        self.slot(slot)?;
        if flags & CKF_SERIAL_SESSION == 0 {
            return fail(CKR_SESSION_PARALLEL_NOT_SUPPORTED);
        }
        self.last_handle += 1;
        self.sessions.insert(self.last_handle, Session::new(slot, flags));
        Ok(self.last_handle)
    }

    /// A session's secrets go with it, and a slot's login with its last session.
    pub fn close_sessions(&mut self, is_meant: impl Fn(CK_SESSION_HANDLE, &Session) -> bool) {
        self.sessions.retain(|handle, session| !is_meant(*handle, session));
        for (slot, id) in self.slots.iter_mut().zip(0..) {
            slot.objects.retain(|_, object| {
                object.session().is_none_or(|it| self.sessions.contains_key(&it))
            });
            if self.sessions.values().all(|session| session.slot != id) {
                slot.login = None;
            }
        }
    }

    /// What was begun or derived under a login ends with it, and so do the handles of private keys.
    /// Returns whether there was one.
    pub fn log_out(&mut self, session: CK_SESSION_HANDLE) -> Result<bool> {
        let id = self.session(session)?.slot;
        if self.slot(id)?.login.take().is_none() {
            return Ok(false);
        }
        for session in self.sessions.values_mut().filter(|session| session.slot == id) {
            for name in &session.keys {
                let why = format!("the session key {name:?} is left on the server");
                Failure::new(CKR_USER_NOT_LOGGED_IN, why).report();
            }
            *session = Session::new(id, session.flags);
        }
        self.slot(id)?.objects.retain(|_, object| !object.is_private());
        Ok(true)
    }

    pub fn check_writable(&mut self, session: CK_SESSION_HANDLE) -> Result {
        match self.session(session)?.flags & CKF_RW_SESSION {
            0 => fail(CKR_SESSION_READ_ONLY),
            _ => Ok(()),
        }
    }

    /// No object can be seen without a login.
    pub fn object(
        &mut self,
        session: CK_SESSION_HANDLE,
        handle: CK_OBJECT_HANDLE,
    ) -> Result<&Object> {
        let slot = self.slot_of(session)?;
        slot.login.as_ref().ok_or(CKR_USER_NOT_LOGGED_IN)?;
        Ok(slot.objects.get(&handle).ok_or(CKR_OBJECT_HANDLE_INVALID)?)
    }

    pub fn add(&mut self, session: CK_SESSION_HANDLE, object: Object) -> Result<CK_OBJECT_HANDLE> {
        self.last_handle += 1;
        let handle = self.last_handle;
        self.slot_of(session)?.objects.insert(handle, object);
        Ok(handle)
    }

    /// Has searches find the key as it now is, from [`StoredKey::all`]. A part that is still the same
    /// keeps its handle.
    pub fn show(&mut self, session: CK_SESSION_HANDLE, versions: Vec<StoredKey>) -> Result {
        let Some(name) = versions.first().map(|key| key.name.clone()) else { return Ok(()) };
        // A session key is found through the objects of its session.
        if self.sessions.values().any(|session| session.keys.contains(&name)) {
            return Ok(());
        }
        let before = self.slot_of(session)?.shown.remove(&name).unwrap_or_default();
        let mut shown = BTreeMap::<_, Vec<_>>::new();
        for key in versions.into_iter().map(Arc::new) {
            let pin = key.is_pinned.then_some(key.version);
            for object in key.parts().into_iter().map(|part| Object::Stored(part, key.clone())) {
                let objects = &mut self.slot_of(session)?.objects;
                let mut known = before.get(&pin).into_iter().flatten().copied();
                let handle =
                    match known.find(|it| objects.get(it).is_some_and(|it| it.is_same(&object))) {
                        Some(handle) => {
                            objects.insert(handle, object);
                            handle
                        }
                        None => self.add(session, object)?,
                    };
                shown.entry(pin).or_default().push(handle);
            }
        }
        self.slot_of(session)?.shown.insert(name, shown);
        Ok(())
    }
}

impl Slot {
    /// Under another token the same names may be other keys, so no handle passes on.
    pub fn log_in(&mut self, login: Login, token_hash: Vec<u8>) {
        if token_hash != self.token_hash {
            self.objects.clear();
            self.shown.clear();
        }
        (self.login, self.listed_at, self.token_hash) = (Some(login), None, token_hash);
    }

    pub fn hide(&mut self, is_gone: impl Fn(&str) -> bool) {
        self.shown.retain(|name, _| !is_gone(name));
    }

    /// The handle of a part of this version. It is a pinned one only if the version is not the latest.
    pub fn handle(&self, (name, version): (&str, u32), part: Part) -> Result<CK_OBJECT_HANDLE> {
        let is_meant = |handle: &CK_OBJECT_HANDLE| match self.objects.get(handle) {
            Some(Object::Stored(own, key)) => (*own, key.version) == (part, version),
            _ => false,
        };
        let mut handles = self.shown.get(name).into_iter().flat_map(|it| it.values()).flatten();
        Ok(*handles.find(|it| is_meant(it)).ok_or(CKR_GENERAL_ERROR)?)
    }

    pub fn has_shown_any(&self) -> bool {
        !self.shown.is_empty()
    }

    /// What a search can find.
    pub fn visible(&self) -> impl Iterator<Item = (CK_OBJECT_HANDLE, &Object)> {
        let of_sessions = self.objects.iter().filter(|(_, object)| object.session().is_some());
        let handles = self.shown.values().flat_map(BTreeMap::values).flatten();
        // A label that is the name of a key stands for that key alone, even before the other is read again.
        let is_impostor = |object: &Object| {
            let Object::Stored(_, key) = object else { return false };
            let label = key_label(&key.label);
            label != key.name && self.shown.contains_key(label)
        };
        let stored = handles.filter_map(|handle| self.objects.get_key_value(handle));
        let stored = stored.filter(move |(_, object)| !is_impostor(object));
        stored
            .chain(of_sessions)
            .filter(|_| self.login.is_some())
            .map(|(handle, object)| (*handle, object))
    }
}

impl Session {
    fn new(slot: CK_SLOT_ID, flags: CK_FLAGS) -> Self {
        Self { slot, flags, found: None, operation: None, keys: Vec::new() }
    }
}
