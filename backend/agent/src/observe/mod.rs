//! From what ranks and launchers show to the parts of an observation. Nothing here decides an
//! outcome: the model's `assemble` does, for the wrapper, the daemons and the probe alike.

pub mod clock;
pub mod inject;
pub mod launch;
pub mod markers;
mod names;
pub mod node;
pub mod output;
pub mod output_files;
pub mod settings;
pub mod sightings;
mod stack;
pub mod versions;
pub mod world;
