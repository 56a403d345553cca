//! A sort and an ordered map that are compiled once.
//!
//! The standard ones are compiled anew for each type and comparison: 10 kB for a sort, and 2 to
//! 8 kB for a map. The library has a hundred such uses, all off the hot path, and it is linked into
//! other people's programs. So these work on positions, and see the items only through `dyn`.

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
