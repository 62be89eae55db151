//! What an engine's threads, and its handles for batch arithmetic, hold in common.

use crate::config::Config;
use crate::gpu::Gpu;
use crate::gpu::cards::Card;
use crate::services::Services;

pub(crate) struct Shared {
    pub config: Config,
    pub cards: Vec<Card>,
    pub services: Services,
}

impl Shared {
    /// The GPUs that are open, in service or not.
    pub fn gpus(&self) -> impl Iterator<Item = &Gpu> {
        self.cards.iter().filter_map(Card::gpu)
    }

    /// The GPU of a card that has been in service.
    pub fn gpu(&self, card: usize) -> &Gpu {
        self.cards[card].gpu().expect("a card is opened before its first term")
    }
}
