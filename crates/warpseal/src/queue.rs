//! What waits for one tier. Kinds take turns, and within a kind, tenants do.

use std::collections::VecDeque;

use warpseal_core::Kind;

use crate::job::Piece;

#[derive(Default)]
pub(crate) struct Queue {
    /// No line and no flow is empty. Both lists stay short, so they are searched.
    lines: VecDeque<Line>,
}

struct Line {
    kind: Kind,
    flows: VecDeque<Flow>,
}

struct Flow {
    tenant: u64,
    pieces: VecDeque<Piece>,
    cost: f64,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Brings the first kind that is `wanted` to the front.
    pub fn next_kind(&mut self, wanted: impl Fn(&Kind) -> bool) -> Option<Kind> {
        let index = self.lines.iter().position(|line| wanted(&line.kind))?;
        let line = self.lines.remove(index)?;
        self.lines.push_front(line);
        Some(self.lines[0].kind)
    }

    pub fn has_slow_kind(&self) -> bool {
        self.lines.iter().any(|line| line.kind.is_slow())
    }

    /// The cost of the [slow](Kind::is_slow) kinds that wait, or else of the quick ones.
    pub fn cost(&self, slow: bool) -> f64 {
        self.flows(slow).map(|flow| flow.cost).sum()
    }

    /// Among those kinds: the cost of what a tenant has waiting, and the number of tenants that wait.
    pub fn share_of(&self, tenant: u64, slow: bool) -> (f64, usize) {
        let mut tenants: Vec<_> = self.flows(slow).map(|flow| flow.tenant).collect();
        tenants.sort_unstable();
        tenants.dedup();
        let own = self.flows(slow).filter(|flow| flow.tenant == tenant);
        (own.map(|flow| flow.cost).sum(), tenants.len())
    }

    pub fn push(&mut self, kind: Kind, piece: Piece) {
        let tenant = piece.work().options().tenant;
        let line = find_or_add(
            &mut self.lines,
            |line| line.kind == kind,
            || Line { kind, flows: VecDeque::new() },
        );
        let flow = find_or_add(
            &mut line.flows,
            |flow| flow.tenant == tenant,
            || Flow { tenant, pieces: VecDeque::new(), cost: 0.0 },
        );
        flow.cost += piece.cost();
        flow.pieces.push_back(piece);
    }

    /// Takes up to `room` items of the kind in front, equally from its tenants.
    pub fn take(&mut self, mut room: usize) -> Vec<Piece> {
        let mut taken = Vec::new();
        let Some(mut line) = self.lines.pop_front() else { return taken };
        let quantum = room.div_ceil(line.flows.len());
        while room > 0
            && let Some(mut flow) = line.flows.pop_front()
        {
            room -= flow.take(quantum.min(room), &mut taken);
            if !flow.pieces.is_empty() {
                line.flows.push_back(flow);
            }
        }
        if !line.flows.is_empty() {
            self.lines.push_back(line);
        }
        taken
    }

    fn flows(&self, slow: bool) -> impl Iterator<Item = &Flow> {
        self.lines
            .iter()
            .filter(move |line| line.kind.is_slow() == slow)
            .flat_map(|line| &line.flows)
    }
}

impl Flow {
    fn take(&mut self, most: usize, taken: &mut Vec<Piece>) -> usize {
        let mut items = 0;
        while items < most
            && let Some(mut piece) = self.pieces.pop_front()
        {
            if piece.len() > most - items {
                let front = piece.split_front(most - items);
                self.pieces.push_front(std::mem::replace(&mut piece, front));
            }
            items += piece.len();
            self.cost = (self.cost - piece.cost()).max(0.0);
            taken.push(piece);
        }
        items
    }
}

fn find_or_add<T>(list: &mut VecDeque<T>, is: impl Fn(&T) -> bool, new: impl Fn() -> T) -> &mut T {
    let index = list.iter().position(is).unwrap_or_else(|| {
        list.push_back(new());
        list.len() - 1
    });
    &mut list[index]
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use warpseal_core::{Batch, Scheme, Work};

    use super::*;
    use crate::Pending;

    fn push(queue: &mut Queue, tenant: u64, items: usize, known_keys: bool) {
        let batch = Batch::public_keys(Scheme::EcdsaP256, vec![[1_u8; 32]; items]).tenant(tenant);
        let (_, mut piece) = Pending::start(Work::new(batch).unwrap(), &Arc::default());
        piece.cost_each = 1.0;
        queue.push(Kind { known_keys, ..piece.work().kind() }, piece);
    }

    fn take(queue: &mut Queue, room: usize) -> Vec<(u64, usize)> {
        queue.take(room).iter().map(|piece| (piece.work().options().tenant, piece.len())).collect()
    }

    #[test]
    fn a_late_small_tenant_shares_the_next_launch_with_a_large_one() {
        let queue = &mut Queue::default();
        push(queue, 1, 1000, false);
        push(queue, 1, 1000, false);
        push(queue, 2, 10, false);
        assert_eq!(queue.share_of(1, false), (2000.0, 2));
        assert_eq!(take(queue, 100), [(1, 50), (2, 10), (1, 40)]);
        assert_eq!(take(queue, 1000), [(1, 910), (1, 90)]);
        assert_eq!(queue.cost(false), 910.0);
    }

    #[test]
    fn kinds_take_turns_and_never_mix() {
        let queue = &mut Queue::default();
        push(queue, 1, 150, false);
        push(queue, 2, 5, true);
        assert_eq!([(); 3].map(|()| take(queue, 100)), [[(1, 100)], [(2, 5)], [(1, 50)]]);
        assert!(queue.is_empty());
    }
}
