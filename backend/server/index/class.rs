//! All that decides how a launch is counted, in nine bits, so that counting is a table look-up.

use launchwatch_model::{Observed, Outcome, Source};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Class(u16);

const OBSERVED_SHIFT: u16 = 3;
const FIELD: u16 = 0b111;
/// A spare value of the `observed` field, for an import with [`Observed::Nothing`].
const HEARSAY: u16 = FIELD;
const REPEATS_STACK: u16 = 1 << 6;
const REPEATS_NODES: u16 = 1 << 7;
const PROBE: u16 = 1 << 8;

impl Class {
    pub const COUNT: usize = 1 << 9;

    pub fn new(outcome: Outcome, observed: Option<Observed>, source: Source) -> Self {
        let observed = match (observed, source) {
            (Some(Observed::Nothing), Source::Import) => HEARSAY,
            _ => observed.map_or(0, |seen| seen as u16 + 1),
        } << OBSERVED_SHIFT;
        Self(outcome as u16 | observed | if source == Source::Probe { PROBE } else { 0 })
    }

    /// A value for each class, to be read with [`Self::index`].
    pub fn table<T>(mut value: impl FnMut(Self) -> T) -> [T; Self::COUNT] {
        std::array::from_fn(|bits| value(Self(bits as u16)))
    }

    pub fn index(self) -> usize {
        // The remainder spares each look-up its bounds check.
        usize::from(self.0) % Self::COUNT
    }

    pub fn outcome(self) -> Outcome {
        Outcome::ALL.get(usize::from(self.0 & FIELD)).copied().unwrap_or(Outcome::Unknown)
    }

    pub fn observed(self) -> Option<Observed> {
        if self.is_hearsay() {
            return Some(Observed::Nothing);
        }
        let code = usize::from(self.0 >> OBSERVED_SHIFT & FIELD);
        Observed::ALL.get(code.checked_sub(1)?).copied()
    }

    /// An import that shows failures without the launches that went well, and so proves nothing.
    pub fn is_hearsay(self) -> bool {
        self.0 >> OBSERVED_SHIFT & FIELD == HEARSAY
    }

    pub fn is_unknown_import(self) -> bool {
        self.is_hearsay() && self.outcome() == Outcome::Unknown
    }

    pub fn is_probe(self) -> bool {
        self.0 & PROBE != 0
    }

    /// An earlier launch of the same submission went the same way, with the same stack, size and
    /// program.
    pub fn repeats_stack(self) -> bool {
        self.0 & REPEATS_STACK != 0
    }

    /// An earlier launch of the same submission went the same way on the same nodes.
    pub fn repeats_nodes(self) -> bool {
        self.0 & REPEATS_NODES != 0
    }

    pub(super) fn with_repeats(self, stack: bool, nodes: bool) -> Self {
        let flags = (u16::from(stack) * REPEATS_STACK) | (u16::from(nodes) * REPEATS_NODES);
        Self(self.0 & !(REPEATS_STACK | REPEATS_NODES) | flags)
    }
}
