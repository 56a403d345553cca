//! The records in a sample ring, as laid out under "MMAP layout" in perf_event_open(2).

/// Values of `perf_event_header::type`.
const LOST: u32 = 2;
const THROTTLE: u32 = 5;
const SAMPLE: u32 = 9;

/// The bits of `perf_event_header::misc` that say what was running, and their value for user space.
const MODE_MASK: u16 = 7;
const USER_MODE: u16 = 2;

/// From here up, an entry of a call chain is no address: it says whose addresses follow.
const FIRST_MARKER: u64 = -4095_i64 as u64;

#[derive(Debug, PartialEq)]
pub enum Record<'a> {
    Sample(RingSample<'a>),
    /// This many samples found the ring full.
    Lost(u64),
    /// Samples came too fast, and the kernel stopped the event for a while.
    Throttled,
}

#[derive(Debug, PartialEq)]
pub struct RingSample<'a> {
    pub(crate) is_in_kernel: bool,
    pub cpu: u32,
    /// How many events it stands for, if the kernel chooses that.
    pub period: Option<u64>,
    /// The address in user space, and then whatever following the frame pointer gave. The kernel
    /// follows that register whether or not the code uses it for frames.
    pub chain: &'a [u64],
    /// Where a function with no frame would have its return address: the top two words of the stack
    /// on x86-64, and the link register on arm64.
    pub possible_callers: [u64; 2],
}

/// The parts of a `perf_event_header`: its type, `misc`, and the record's size in bytes.
pub(super) fn split_header(header: u64) -> (u32, u16, u16) {
    let [a, b, c, d, e, f, g, h] = header.to_ne_bytes();
    (
        u32::from_ne_bytes([a, b, c, d]),
        u16::from_ne_bytes([e, f]),
        u16::from_ne_bytes([g, h]),
    )
}

impl Record<'_> {
    /// `None` for a kind of record that is of no use here.
    pub(super) fn parse(words: &[u64], has_period: bool) -> Option<Record<'_>> {
        let (&header, body) = words.split_first()?;
        match split_header(header) {
            (LOST, ..) => Some(Record::Lost(*body.get(1)?)),
            (THROTTLE, ..) => Some(Record::Throttled),
            (SAMPLE, misc, _) => RingSample::parse(body, misc, has_period).map(Record::Sample),
            _ => None,
        }
    }
}

impl RingSample<'_> {
    fn parse(body: &[u64], misc: u16, has_period: bool) -> Option<RingSample<'_>> {
        let (&cpu, rest) = body.split_first()?;
        let (period, rest) = rest.split_at_checked(usize::from(has_period))?;
        let (&length, rest) = rest.split_first()?;
        let (chain, rest) = rest.split_at_checked(usize::try_from(length).ok()?)?;
        let markers: usize = chain.iter().take_while(|&&it| it >= FIRST_MARKER).count();
        let possible_callers: [u64; 2] = match *rest {
            // The last word says how many bytes of the stack could be read.
            [_, top, next, 16] => [top, next],
            [_, top, _, 8] => [top, 0],
            [_, link_register] => [link_register, 0],
            _ => [0, 0],
        };
        Some(RingSample {
            is_in_kernel: misc & MODE_MASK != USER_MODE,
            // It is the first half of its word, as a header's type is.
            cpu: split_header(cpu).0,
            period: period.first().copied(),
            chain: &chain[markers..],
            possible_callers,
        })
    }
}

#[cfg(all(test, target_endian = "little"))]
mod tests {
    use super::*;

    const USER_SAMPLE: u64 = SAMPLE as u64 | (USER_MODE as u64) << 32;
    const USER_MARKER: u64 = -512_i64 as u64;

    #[test]
    fn a_sample_gives_its_chain_without_the_marker() {
        let words: [u64; 11] = [USER_SAMPLE, 3, 700, 3, USER_MARKER, 10, 20, 16, 30, 40, 8];
        let expected = RingSample {
            is_in_kernel: false,
            cpu: 3,
            period: Some(700),
            chain: &[10, 20],
            possible_callers: [30, 0],
        };
        assert_eq!(Record::parse(&words, true), Some(Record::Sample(expected)));
    }

    #[test]
    fn a_chain_that_is_longer_than_its_record_is_refused() {
        assert_eq!(Record::parse(&[USER_SAMPLE, 0, u64::MAX, 1], false), None);
    }
}
