//! The ids of output items. Ours say all that the rules need to know of an item, so a rule never
//! depends on what the store still holds, and never applies to a real provider's item.

use crate::model::Part;
use crate::wires::outgoing::Outgoing;
use crate::wires::{SERIAL_MARK, UNSTORED_MARK};

/// One of our item ids: `fc_SERIAL_INDEX`, then `r` if reasoning led to the item or `l` if the item
/// is reasoning that leads to another.
pub(super) struct ItemId<'a> {
    pub(super) serial: &'a str,
    /// Its place among the parts of its reply.
    pub(super) index: usize,
    pub(super) follows_reasoning: bool,
    pub(super) leads_on: bool,
}

impl<'a> ItemId<'a> {
    pub(super) fn parse(id: &'a str) -> Option<Self> {
        let (serial, place) = id.split_once('_')?.1.split_once('_')?;
        let index = place.trim_end_matches(['r', 'l']).parse().ok()?;
        let (follows_reasoning, leads_on) = (place.ends_with('r'), place.ends_with('l'));
        serial.starts_with(SERIAL_MARK).then_some(Self {
            serial,
            index,
            follows_reasoning,
            leads_on,
        })
    }

    /// The id of the reasoning that led to it.
    pub(super) fn reasoning(&self) -> Option<String> {
        let index = self.index.checked_sub(1).filter(|_| self.follows_reasoning)?;
        Some(format!("rs_{}_{index}l", self.serial))
    }
}

/// Whether we gave this serial to the reply to a request that said `"store": false`.
pub(super) fn is_unstored(serial: &str) -> bool {
    serial.starts_with(SERIAL_MARK) && serial.ends_with(UNSTORED_MARK)
}

pub(super) fn of_item(reply: &Outgoing, index: usize) -> String {
    if let Some(ids) = reply.ids_of(index) {
        return ids.id.clone();
    }
    let is_reasoning = |at: usize| matches!(reply.parts.get(at), Some(Part::Reasoning { .. }));
    let led = if is_reasoning(index.wrapping_sub(1)) { "r" } else { "" };
    let (kind, link) = match reply.parts[index] {
        Part::Reasoning { .. } => ("rs", if index + 1 < reply.parts.len() { "l" } else { "" }),
        Part::Call { .. } => ("fc", led),
        _ => ("msg", led),
    };
    format!("{kind}_{}_{index}{link}", reply.serial)
}
