//! One record of the log, before it is chained.

use std::net::IpAddr;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::clock::Now;
use crate::control::Caller;
use crate::origin::RequestId;

/// A record before it has its place in the chain.
#[derive(Clone, Serialize)]
pub(crate) struct Entry {
    #[serde(skip)]
    pub(super) microseconds: u64,
    pub(super) event: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) tenant: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) token: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) peer: Option<IpAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) request_id: Option<RequestId>,
    #[serde(flatten)]
    pub(super) details: Map<String, Value>,
}

impl Entry {
    /// `details` is an object. Its members that are null are left out.
    pub fn new(event: &'static str, caller: Option<&Caller>, details: Value) -> Self {
        let Value::Object(mut details) = details else { unreachable!("details are an object") };
        details.retain(|_, value| !value.is_null());
        Self {
            microseconds: Now::read().microseconds,
            event,
            tenant: caller.map(|caller| caller.token.tenant.name.clone()),
            token: caller.map(|caller| caller.token.id.clone()),
            peer: caller.and_then(|caller| caller.origin.peer),
            request_id: caller.and_then(|caller| caller.origin.request),
            details,
        }
    }
}
