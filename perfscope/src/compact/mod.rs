//! Stand-ins for the standard list, map, set, sort and text methods, made for small code.
//!
//! The standard ones are made for speed: they are inlined at each use, or compiled anew for each
//! type and comparison. That is 10 kB for a sort, and 2 to 8 kB for a map. The library has a
//! thousand such uses off the hot path, and it is linked into other people's programs, whose
//! optimisation level it cannot choose. So these are calls, and share what code they can.

mod buffer;
mod index;
mod list;
mod map;
mod set;
mod sort;
#[cfg(test)]
mod tests;
mod text;

pub(crate) use buffer::Buffer;
pub(crate) use list::List;
pub(crate) use map::Map;
pub(crate) use set::Set;
pub(crate) use sort::Order;
pub(crate) use text::{Text, ToText};
