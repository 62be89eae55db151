//! A node's hold on its name: the lease that makes it the only writer of its audit chain, and the
//! anchor that tells the store how far that chain has come.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use warpseal_store::Renewal;

use super::State;
use super::hold::Hold;

/// How often the store is told how far the audit log has come.
const ANCHORING: Duration = Duration::from_secs(1);

impl State {
    /// While the store cannot be reached, the node goes on. Once it finds that another process has
    /// its name, it writes no more of the chain, and so refuses work.
    pub(super) fn keep_tenure(&self) {
        let (Some(audit), Some(tenure)) = (&self.audit, &self.tenure) else { return };
        let mut tenure = tenure.lock();
        if tenure.state == Hold::Superseded {
            return;
        }
        match self.store.renew(&mut tenure.lease) {
            Ok(Renewal::Kept) if tenure.state == Hold::Held => {}
            Ok(Renewal::Kept | Renewal::Regained) => {
                tenure.state = Hold::Lapsed;
                let Ok(stored) = self.store.inspect(|it| it.anchor(audit.node())) else { return };
                let own = tenure.anchor.as_ref().map_or(0, |anchor| anchor.seq);
                if stored.is_some_and(|it| it.seq > own && !tenure.in_doubt.contains(&it)) {
                    tenure.state = Hold::Superseded;
                    audit.suspend(Some(
                        "another process has had this node's name; restart the node",
                    ));
                } else {
                    tenure.state = Hold::Held;
                    audit.suspend(None);
                }
            }
            Ok(Renewal::Lost) => {
                tenure.state = Hold::Lapsed;
                audit.suspend(Some(
                    "another process has this node's name; give each its own server.node",
                ));
            }
            Err(_) => tenure.state = Hold::Lapsed,
        }
        let is_due = tenure.anchored_at.elapsed() >= ANCHORING;
        drop(tenure);
        if is_due {
            self.anchor();
        }
    }

    pub(super) fn anchor(&self) {
        let (Some(audit), Some(tenure)) = (&self.audit, &self.tenure) else { return };
        if !self.is_reachable() || self.is_halted.load(Relaxed) {
            return;
        }
        let tenure = &mut *tenure.lock();
        let (head, own) = (audit.head(), tenure.anchor.as_ref().map_or(0, |anchor| anchor.seq));
        if tenure.state != Hold::Held || head.seq <= own {
            return;
        }
        let written = self.store.write(|it| it.put_anchor(audit.node(), &head));
        let was_failing = std::mem::replace(&mut tenure.is_anchor_failing, written.is_err());
        tenure.anchored_at = Instant::now();
        match written {
            Ok(()) => (tenure.anchor, tenure.in_doubt) = (Some(head), Vec::new()),
            Err(why) => {
                tenure
                    .in_doubt
                    .extend(matches!(why, warpseal_store::Error::InDoubt(_)).then_some(head));
                if !was_failing {
                    tracing::warn!("the audit log's anchor stays behind: {why}");
                }
            }
        }
    }
}
