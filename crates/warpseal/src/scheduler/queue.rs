//! The fair queue of one tier. Tenants get equal compute time, whatever their items cost. A
//! tenant's kinds are served round-robin.

use std::collections::{HashMap, VecDeque};

use warpseal_core::Kind;

use crate::job::Piece;

#[derive(Default)]
pub(crate) struct Queue {
    /// A line for each kind, and within it a flow for each tenant. None is empty. Both lists stay
    /// short, so they are searched linearly.
    lines: VecDeque<Line>,
    /// Each tenant's virtual time: the cost served to it while kinds competed. Only tenants ahead
    /// of `least` are listed. An entry outlives the tenant's flows, or a tenant that submits one
    /// slow item at a time would always be next.
    ahead: HashMap<u64, f64>,
    least: f64,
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

    /// Moves to the front the first `wanted` kind whose tenants have been served least. Tenants are
    /// weighted by their queued cost. Otherwise a light tenant would win whole launches for a heavy
    /// one of the same kind.
    pub fn next_kind(&mut self, wanted: impl Fn(&Kind) -> bool) -> Option<Kind> {
        let mut lines = self.lines.iter().enumerate().filter(|(_, line)| wanted(&line.kind));
        let index = if self.lines.len() == 1 {
            lines.next()?.0
        } else {
            let had = |line: &Line| {
                let lead =
                    |flow: &Flow| self.ahead.get(&flow.tenant).map_or(0.0, |it| it - self.least);
                let weighted = line.flows.iter().map(|flow| lead(flow) * (flow.cost + 1.0));
                weighted.sum::<f64>() / line.flows.iter().map(|flow| flow.cost + 1.0).sum::<f64>()
            };
            let leads = lines.map(|(index, line)| (index, had(line)));
            let (index, lead) = leads.min_by(|a, b| a.1.total_cmp(&b.1))?;
            self.least += lead;
            self.ahead.retain(|_, had| *had > self.least);
            index
        };
        let line = self.lines.remove(index)?;
        self.lines.push_front(line);
        Some(self.lines[0].kind)
    }

    /// The cost of the [slow](Kind::yields) kinds that wait, or else of the quick ones.
    pub fn cost(&self, slow: bool) -> f64 {
        self.flows(slow).map(|flow| flow.cost).sum()
    }

    /// A tenant's queued cost, and the number of tenants with queued work, among the slow or the
    /// quick kinds.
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

    /// Takes up to `most` items of the kind in front, equally from its tenants.
    pub fn take(&mut self, mut most: usize) -> Vec<Piece> {
        let mut taken = Vec::new();
        let Some(mut line) = self.lines.pop_front() else { return taken };
        let quantum = most.div_ceil(line.flows.len());
        while most > 0
            && let Some(mut flow) = line.flows.pop_front()
        {
            let cost = flow.cost;
            most -= flow.take(quantum.min(most), &mut taken);
            if !self.lines.is_empty() {
                *self.ahead.entry(flow.tenant).or_insert(self.least) += cost - flow.cost;
            }
            if !flow.pieces.is_empty() {
                line.flows.push_back(flow);
            }
        }
        if !line.flows.is_empty() {
            self.lines.push_back(line);
        } else if self.lines.is_empty() && !self.ahead.is_empty() {
            self.ahead.clear();
            self.least = 0.0;
        }
        taken
    }

    fn flows(&self, slow: bool) -> impl Iterator<Item = &Flow> {
        self.lines
            .iter()
            .filter(move |line| line.kind.yields() == slow)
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
    use crate::job::Pending;

    fn push(queue: &mut Queue, tenant: u64, items: usize, known_keys: bool) {
        push_at(queue, tenant, items, known_keys, 1.0);
    }

    fn push_at(queue: &mut Queue, tenant: u64, items: usize, known_keys: bool, cost: f64) {
        let batch = Batch::public_keys(Scheme::EcdsaP256, vec![[1_u8; 32]; items]).tenant(tenant);
        let (_, mut piece) = Pending::start(Work::new(batch).unwrap(), &Arc::default());
        piece.cost_each = cost;
        queue.push(Kind { known_keys, ..piece.work().kind() }, piece);
    }

    fn take(queue: &mut Queue, most: usize) -> Vec<(u64, usize)> {
        queue.take(most).iter().map(|piece| (piece.work().options().tenant, piece.len())).collect()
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
    fn a_tenant_of_slow_items_gets_no_more_time_even_if_it_brings_one_at_a_time() {
        for at_once in [1, 1000] {
            let (queue, mut time) = (&mut Queue::default(), [0.0; 2]);
            push(queue, 0, 100_000, false);
            for _ in 0..1000 {
                if queue.share_of(1, false).0 == 0.0 {
                    push_at(queue, 1, at_once, true, 200.0);
                }
                let is_slow = queue.next_kind(|_| true).unwrap().known_keys;
                let pieces = queue.take(if is_slow { 1 } else { 10 });
                time[usize::from(is_slow)] += pieces.iter().map(Piece::cost).sum::<f64>();
            }
            assert!((time[0] - time[1]).abs() <= 200.0, "{time:?}");
        }
    }

    #[test]
    fn a_trickle_beside_a_flood_wins_no_time_for_it_and_waits_little() {
        let (queue, mut items) = (&mut Queue::default(), [0_usize; 3]);
        push(queue, 1, 100_000, false);
        push(queue, 2, 100_000, true);
        for _ in 0..100 {
            push(queue, 0, 1, false);
            queue.next_kind(|_| true).unwrap();
            take(queue, 1000).into_iter().for_each(|(tenant, len)| items[tenant as usize] += len);
        }
        assert!(items[0] >= 98 && items[1].abs_diff(items[2]) <= 2000, "{items:?}");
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
