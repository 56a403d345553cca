//! Hardware breakpoints: `mem:address[/length][:access]`.

use super::{Class, Encoding, EventError, kind};
use crate::machine::parse_number;

// The values of `bp_type`, from `linux/hw_breakpoint.h`.
const READ: u32 = 1;
const WRITE: u32 = 2;
const EXECUTE: u32 = 4;

const DATA_LENGTH: u64 = 4;
const EXECUTE_LENGTH: u64 = if cfg!(target_arch = "aarch64") {
    4
} else {
    size_of::<usize>() as u64
};

/// What follows `mem:`, if the event is a breakpoint.
pub(super) fn strip_prefix(text: &str) -> Option<&str> {
    let (prefix, rest) = text.split_at_checked("mem:".len())?;
    prefix.eq_ignore_ascii_case("mem:").then_some(rest)
}

/// Reads what follows `mem:`, and returns the modifiers that remain.
pub(super) fn parse(text: &str) -> Result<(Encoding, &str), EventError> {
    let (range, rest) = text.split_once(':').unwrap_or((text, ""));
    let (letters, after) = rest.split_once(':').unwrap_or((rest, ""));
    let (access, modifiers) = match parse_access(letters)? {
        Some(access) => (access, after),
        None => (READ | WRITE, rest),
    };
    let (address, length) = match range.split_once('/') {
        Some((address, length)) => (address, parse_length(length)?),
        None if access == EXECUTE => (range, EXECUTE_LENGTH),
        None => (range, DATA_LENGTH),
    };
    let address = parse_number(address).ok_or_else(|| {
        EventError::invalid(format!(
            "`{address}` is not an address; write one like 0x1000"
        ))
    })?;
    let encoding = Encoding {
        kind: kind::BREAKPOINT,
        class: Class::Breakpoint,
        breakpoint_type: access,
        config1: address,
        config2: length,
        ..Encoding::default()
    };
    Ok((encoding, modifiers))
}

/// Which lengths work depends on the processor, so the kernel judges that. AMD takes any power of
/// two.
fn parse_length(text: &str) -> Result<u64, EventError> {
    parse_number(text)
        .filter(|&length| length > 0)
        .ok_or_else(|| EventError::invalid(format!("`{text}` is not a length; write 1, 2, 4 or 8")))
}

/// `None` if the letters are not an access, and so must be modifiers.
fn parse_access(letters: &str) -> Result<Option<u32>, EventError> {
    let mut access = 0;
    for letter in letters.trim().chars() {
        access |= match letter.to_ascii_lowercase() {
            'r' => READ,
            'w' => WRITE,
            'x' => EXECUTE,
            _ if access == 0 => return Ok(None),
            _ => {
                let message = format!("`{letters}` is not an access; write r, w, rw or x");
                return Err(EventError::invalid(message));
            }
        };
    }
    if access > EXECUTE {
        let message = "a breakpoint watches execution or data, not both";
        return Err(EventError::invalid(message.to_owned()));
    }
    Ok((access != 0).then_some(access))
}
